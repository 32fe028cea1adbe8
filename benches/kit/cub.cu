// CUB's device-wide reductions and scan along the rows of a dense matrix, behind a C interface.
// Each function returns a cudaError_t, and allocates nothing.

#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_segmented_reduce.cuh>
#include <cuda_bf16.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

namespace {

// Accumulates in f32 while the input stays a plain pointer, which CUB needs for vector loads.
struct AddAsFloat {
  template <class A, class B>
  __host__ __device__ float operator()(A a, B b) const {
    return static_cast<float>(a) + static_cast<float>(b);
  }
};

struct RowStart {
  int cols;
  __host__ __device__ int operator()(int row) const { return row * cols; }
};

auto row_starts(int cols) {
  return thrust::make_transform_iterator(thrust::make_counting_iterator(0), RowStart{cols});
}

template <class T>
cudaError_t sum(const T* x, T* y, int rows, int cols, void* workspace, size_t bytes,
                cudaStream_t stream) {
  if (rows == 1) {
    return cub::DeviceReduce::Reduce(workspace, bytes, x, y, cols, AddAsFloat{}, 0.0f, stream);
  }
  auto starts = row_starts(cols);
  return cub::DeviceSegmentedReduce::Reduce(workspace, bytes, x, y, rows, starts, starts + 1,
                                            AddAsFloat{}, 0.0f, stream);
}

template <class T>
cudaError_t argmax(const T* x, cub::KeyValuePair<int, T>* y, int rows, int cols, void* workspace,
                   size_t bytes, cudaStream_t stream) {
  static_assert(sizeof *y == 8, "the caller reads a pair as two 32-bit words");
  if (rows == 1) {
    return cub::DeviceReduce::ArgMax(workspace, bytes, x, &y->value, &y->key, cols, stream);
  }
  auto starts = row_starts(cols);
  return cub::DeviceSegmentedReduce::ArgMax(workspace, bytes, x, y, rows, starts, starts + 1,
                                            stream);
}

// It has no scan of several rows.
template <class T>
cudaError_t cumsum(const T* x, T* y, int rows, int cols, void* workspace, size_t bytes,
                   cudaStream_t stream) {
  if (rows != 1) return cudaErrorInvalidValue;
  return cub::DeviceScan::InclusiveScan(workspace, bytes, x, y, AddAsFloat{}, cols, stream);
}

}  // namespace

#define EXPORT(name, function, T, ...)                                                     \
  extern "C" int name(const T* x, __VA_ARGS__* y, int rows, int cols, void* workspace,     \
                      size_t bytes, cudaStream_t stream) {                                 \
    return function(x, y, rows, cols, workspace, bytes, stream);                           \
  }

EXPORT(cub_sum_f32, sum, float, float)
EXPORT(cub_sum_bf16, sum, __nv_bfloat16, __nv_bfloat16)
EXPORT(cub_cumsum_f32, cumsum, float, float)
EXPORT(cub_cumsum_bf16, cumsum, __nv_bfloat16, __nv_bfloat16)
EXPORT(cub_argmax_f32, argmax, float, cub::KeyValuePair<int, float>)
EXPORT(cub_argmax_bf16, argmax, __nv_bfloat16, cub::KeyValuePair<int, __nv_bfloat16>)

extern "C" int cub_version() { return CUB_VERSION; }
