// Makes nvcc emit the kernels of CUB's scans and sorts. cub_along.py launches them.

#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_segmented_radix_sort.cuh>
#include <cuda_bf16.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

using T = ELEMENT;
using Index = long long;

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

void instantiate(const T* x, T* y, Index* indices, int rows, int cols, void* workspace,
                 size_t bytes) {
  auto starts = thrust::make_transform_iterator(thrust::make_counting_iterator(0), RowStart{cols});
  cub::DeviceScan::InclusiveScan(workspace, bytes, x, y, AddAsFloat{}, cols);
  cub::DeviceSegmentedRadixSort::SortPairs(workspace, bytes, x, y, indices, indices, rows * cols,
                                           rows, starts, starts + 1);
}

// A block for each row, which it holds whole.
template <int THREADS, int EACH>
__device__ void scan_row(const T* x, T* y) {
  using Scan = cub::BlockScan<float, THREADS, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ typename Scan::TempStorage shared;
  size_t start = size_t{blockIdx.x} * THREADS * EACH;
  T items[EACH];
  float sums[EACH];
  cub::LoadDirectBlockedVectorized(threadIdx.x, const_cast<T*>(x) + start, items);
  for (int i = 0; i < EACH; i++) sums[i] = items[i];
  Scan(shared).InclusiveSum(sums, sums);
  for (int i = 0; i < EACH; i++) items[i] = sums[i];
  cub::StoreDirectBlockedVectorized(threadIdx.x, y + start, items);
}

template <int THREADS, int EACH>
__device__ void sort_row(const T* x, T* y, Index* indices) {
  using Sort = cub::BlockRadixSort<T, THREADS, EACH, int>;
  __shared__ typename Sort::TempStorage shared;
  size_t start = size_t{blockIdx.x} * THREADS * EACH;
  T keys[EACH];
  int places[EACH];
  cub::LoadDirectBlockedVectorized(threadIdx.x, const_cast<T*>(x) + start, keys);
  for (int i = 0; i < EACH; i++) places[i] = threadIdx.x * EACH + i;
  Sort(shared).SortBlockedToStriped(keys, places);
  cub::StoreDirectStriped<THREADS>(threadIdx.x, y + start, keys);
  cub::StoreDirectStriped<THREADS>(threadIdx.x, indices + start, places);
}

#define KERNEL(name, threads) extern "C" __global__ __launch_bounds__(threads) void name
#define SCAN(cols, threads) \
  KERNEL(cumsum_##cols, threads)(const T* x, T* y) { scan_row<threads, cols / threads>(x, y); }
#define SORT(cols, threads)                                           \
  KERNEL(sort_##cols, threads)(const T* x, T* y, Index* indices) {    \
    sort_row<threads, cols / threads>(x, y, indices);                 \
  }

SCAN(128, 32) SCAN(1024, 64) SCAN(4096, 256) SORT(32, 32) SORT(256, 32) SORT(2048, 128)
