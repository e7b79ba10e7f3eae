// Histogram of 2^24 uniformly random integers in 256 bins.
#include "family.cuh"

#define OPERANDS const int* __restrict__ in, unsigned* __restrict__ bins, int n

constexpr int BINS = 256, THREADS = 256;

__global__ void global_atomics(OPERANDS) {
  int i = blockIdx.x * THREADS + threadIdx.x;
  if (i < n) atomicAdd(&bins[in[i]], 1);
}

template <int COPIES>
__device__ void clear(unsigned* local) {
  for (int i = threadIdx.x; i < COPIES * BINS; i += THREADS) local[i] = 0;
  __syncthreads();
}

template <int COPIES>
__device__ void merge(const unsigned* local, unsigned* bins) {
  __syncthreads();
  for (int bin = threadIdx.x; bin < BINS; bin += THREADS) {
    unsigned count = 0;
    for (int copy = 0; copy < COPIES; ++copy) count += local[copy * BINS + bin];
    if (count) atomicAdd(&bins[bin], count);
  }
}

__global__ void shared_atomics(OPERANDS) {
  __shared__ unsigned local[BINS];
  clear<1>(local);
  int i = blockIdx.x * THREADS + threadIdx.x;
  if (i < n) atomicAdd(&local[in[i]], 1);
  merge<1>(local, bins);
}

__global__ void coarsened_contiguous(OPERANDS) {
  __shared__ unsigned local[BINS];
  clear<1>(local);
  int chunk = (n + gridDim.x * THREADS - 1) / (gridDim.x * THREADS);
  int first = (blockIdx.x * THREADS + threadIdx.x) * chunk;
  for (int i = first; i < min(first + chunk, n); ++i) atomicAdd(&local[in[i]], 1);
  merge<1>(local, bins);
}

__global__ void coarsened_interleaved(OPERANDS) {
  __shared__ unsigned local[BINS];
  clear<1>(local);
  for (int i = blockIdx.x * THREADS + threadIdx.x; i < n; i += gridDim.x * THREADS)
    atomicAdd(&local[in[i]], 1);
  merge<1>(local, bins);
}

__global__ void copy_per_warp(OPERANDS) {
  __shared__ unsigned local[THREADS / 32 * BINS];
  clear<THREADS / 32>(local);
  unsigned* mine = local + threadIdx.x / 32 * BINS;
  for (int i = blockIdx.x * THREADS + threadIdx.x; i < n; i += gridDim.x * THREADS)
    atomicAdd(&mine[in[i]], 1);
  merge<THREADS / 32>(local, bins);
}

// Lanes that hold the same value elect one to add for all. n is a multiple of 32.
__global__ void warp_aggregated(OPERANDS) {
  __shared__ unsigned local[BINS];
  clear<1>(local);
  for (int i = blockIdx.x * THREADS + threadIdx.x; i < n; i += gridDim.x * THREADS) {
    int bin = in[i];
    unsigned peers = __match_any_sync(0xffffffff, bin);
    if (threadIdx.x % 32 == __ffs(peers) - 1) atomicAdd(&local[bin], __popc(peers));
  }
  merge<1>(local, bins);
}

__global__ void int4_loads(OPERANDS) {
  __shared__ unsigned local[BINS];
  clear<1>(local);
  for (int i = blockIdx.x * THREADS + threadIdx.x; i < n / 4; i += gridDim.x * THREADS) {
    int4 v = ((const int4*)in)[i];
    atomicAdd(&local[v.x], 1), atomicAdd(&local[v.y], 1);
    atomicAdd(&local[v.z], 1), atomicAdd(&local[v.w], 1);
  }
  merge<1>(local, bins);
}

int main(int argc, char** argv) {
  const bool check = wants_check(argc, argv);
  const int n = check ? 4096 : 1 << 24, resident = check ? 2 : 1024;
  Input<int> values(n, 1, 0, BINS);
  Family<unsigned> f(check, BINS, 0);
  if (check)
    for (int value : values.host) ++f.expected[value];

  const int* in = values.device;
  RUN(f, global_atomics<<<n / THREADS, THREADS>>>(in, f.out, n));
  RUN(f, shared_atomics<<<n / THREADS, THREADS>>>(in, f.out, n));
  RUN(f, coarsened_contiguous<<<resident, THREADS>>>(in, f.out, n));
  RUN(f, coarsened_interleaved<<<resident, THREADS>>>(in, f.out, n));
  RUN(f, copy_per_warp<<<resident, THREADS>>>(in, f.out, n));
  RUN(f, warp_aggregated<<<resident, THREADS>>>(in, f.out, n));
  RUN(f, int4_loads<<<resident, THREADS>>>(in, f.out, n));
  return f.failed;
}
