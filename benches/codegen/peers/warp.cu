// The kernels of ../warp.rs, written with CUB, or with CUDA's intrinsics where CUB has nothing more.
//
//     nvcc -arch=sm_90 -cubin -o warp.cubin warp.cu

#include <cub/block/block_histogram.cuh>
#include <cub/util_ptx.cuh>
#include <cuda/ptx>

constexpr int THREADS = 256;

#define KERNEL(name, In, Out)                              \
  extern "C" __global__ void __launch_bounds__(THREADS)    \
      name(const In* __restrict__ x, Out* __restrict__ y)

__device__ size_t own() { return size_t{blockIdx.x} * THREADS + threadIdx.x; }

KERNEL(ballot_rank, unsigned, unsigned) {
  y[own()] = __popc(__ballot_sync(~0u, x[own()] > 9) & cuda::ptx::get_sreg_lanemask_lt());
}

KERNEL(vote_all, unsigned, unsigned) { y[own()] = __all_sync(~0u, x[own()] > 9); }

KERNEL(match_u8, unsigned char, unsigned) { y[own()] = cub::MatchAny<8>(x[own()]); }

KERNEL(match_u32, unsigned, unsigned) { y[own()] = __match_any_sync(~0u, x[own()]); }

// The first lane gets its own value.
KERNEL(shuffle_up_f32, float, float) {
  const float value = x[own()];
  y[own()] = value - cub::ShuffleUp<32>(value, 1, 0, ~0u);
}

struct alignas(16) Bytes {
  unsigned char items[16];
};

KERNEL(histogram_u8, Bytes, unsigned) {
  using Histogram = cub::BlockHistogram<unsigned char, THREADS, 16, 256, cub::BLOCK_HISTO_ATOMIC>;
  __shared__ Histogram::TempStorage scratch;
  __shared__ unsigned bins[256];
  Bytes bytes = x[own()];
  Histogram(scratch).Histogram(bytes.items, bins);
  __syncthreads();
  y[own()] = bins[threadIdx.x];
}

KERNEL(atomic_add_f32, float, float) { atomicAdd(y + threadIdx.x, x[own()]); }

KERNEL(assembly_u32, unsigned, unsigned) {
  unsigned reversed;
  asm("brev.b32 %0, %1;" : "=r"(reversed) : "r"(x[own()]));
  y[own()] = reversed;
}
