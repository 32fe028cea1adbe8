// The kernels of kernels.rs, written with CUB. It has no selection for a block, so that is a sort.

#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>

constexpr int THREADS = 256, K = 64;

template <int EACH>
struct alignas(16) Own {
  float items[EACH];
};

template <int EACH>
__device__ void cumsum(const Own<EACH>* x, Own<EACH>* y) {
  using Scan = cub::BlockScan<float, THREADS, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ typename Scan::TempStorage scratch;
  Own<EACH> own = x[threadIdx.x];
  Scan(scratch).InclusiveSum(own.items, own.items);
  y[threadIdx.x] = own;
}

template <int EACH>
__device__ void sort(const Own<EACH>* x, Own<EACH>* y) {
  using Sort = cub::BlockRadixSort<float, THREADS, EACH>;
  __shared__ typename Sort::TempStorage scratch;
  Own<EACH> own = x[threadIdx.x];
  Sort(scratch).Sort(own.items);
  y[threadIdx.x] = own;
}

template <int EACH>
__device__ void kth(const Own<EACH>* x, Own<EACH>* y) {
  using Sort = cub::BlockRadixSort<float, THREADS, EACH>;
  __shared__ typename Sort::TempStorage scratch;
  Own<EACH> own = x[threadIdx.x];
  Sort(scratch).SortDescending(own.items);
  if (threadIdx.x == (K - 1) / EACH) y->items[0] = own.items[(K - 1) % EACH];
}

#define KERNEL(name, len)                                                                   \
  extern "C" __global__ void __launch_bounds__(THREADS) name##_##len(                       \
      const Own<len / THREADS>* __restrict__ x, Own<len / THREADS>* __restrict__ y) {       \
    name(x, y);                                                                             \
  }

KERNEL(cumsum, 1024)
KERNEL(cumsum, 4096)
KERNEL(sort, 1024)
KERNEL(sort, 4096)
KERNEL(kth, 1024)
KERNEL(kth, 4096)
