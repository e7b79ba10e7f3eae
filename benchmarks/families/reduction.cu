// Sum of 2^24 floats, to one total or to one partial sum for each block.
#include "family.cuh"

#define OPERANDS const float* __restrict__ in, float* __restrict__ out, int n

constexpr int THREADS = 256;

__global__ void atomic_per_warp(OPERANDS) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float sum = warp_sum(i < n ? in[i] : 0);
  if (threadIdx.x % 32 == 0) atomicAdd(out, sum);
}

__global__ void interleaved_divergent(OPERANDS) {
  __shared__ float part[THREADS];
  int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
  part[t] = i < n ? in[i] : 0;
  __syncthreads();
  for (int step = 1; step < blockDim.x; step *= 2) {
    if (t % (2 * step) == 0) part[t] += part[t + step];
    __syncthreads();
  }
  if (t == 0) out[blockIdx.x] = part[0];
}

__global__ void interleaved_bank_conflicts(OPERANDS) {
  __shared__ float part[THREADS];
  int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
  part[t] = i < n ? in[i] : 0;
  __syncthreads();
  for (int step = 1; step < blockDim.x; step *= 2) {
    int slot = 2 * step * t;
    if (slot < blockDim.x) part[slot] += part[slot + step];
    __syncthreads();
  }
  if (t == 0) out[blockIdx.x] = part[0];
}

__device__ void store_tree_sum(float value, float* to) {
  __shared__ float part[THREADS];
  int t = threadIdx.x;
  part[t] = value;
  __syncthreads();
  for (int step = blockDim.x / 2; step > 0; step /= 2) {
    if (t < step) part[t] += part[t + step];
    __syncthreads();
  }
  if (t == 0) *to = part[0];
}

__global__ void sequential_addressing(OPERANDS) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  store_tree_sum(i < n ? in[i] : 0, out + blockIdx.x);
}

__device__ float load_pair(const float* in, int n) {
  int i = blockIdx.x * 2 * THREADS + threadIdx.x;
  return (i < n ? in[i] : 0) + (i + THREADS < n ? in[i + THREADS] : 0);
}

__global__ void first_add_on_load(OPERANDS) { store_tree_sum(load_pair(in, n), out + blockIdx.x); }

// Only the first warp gets the block's sum.
__device__ float shuffle_sum(float value) {
  __shared__ float part[THREADS / 32];
  int t = threadIdx.x;
  value = warp_sum(value);
  if (t % 32 == 0) part[t / 32] = value;
  __syncthreads();
  if (t < 32) value = warp_sum(t < THREADS / 32 ? part[t] : 0);
  return value;
}

__global__ void warp_shuffles(OPERANDS) {
  float sum = shuffle_sum(load_pair(in, n));
  if (threadIdx.x == 0) out[blockIdx.x] = sum;
}

__global__ void grid_stride_scalar(OPERANDS) {
  float sum = 0;
  for (int i = blockIdx.x * THREADS + threadIdx.x; i < n; i += gridDim.x * THREADS) sum += in[i];
  sum = shuffle_sum(sum);
  if (threadIdx.x == 0) out[blockIdx.x] = sum;
}

__global__ void grid_stride_float4_atomic(OPERANDS) {
  float sum = 0;
  for (int i = blockIdx.x * THREADS + threadIdx.x; i < n / 4; i += gridDim.x * THREADS) {
    float4 v = ((const float4*)in)[i];
    sum += (v.x + v.y) + (v.z + v.w);
  }
  sum = shuffle_sum(sum);
  if (threadIdx.x == 0) atomicAdd(out, sum);
}

int main(int argc, char** argv) {
  const bool check = wants_check(argc, argv);
  const int n = check ? 4096 : 1 << 24, blocks = n / THREADS, resident = check ? 2 : 1024;
  Input<float> values(n, 1, 0, 1);
  Family<float> f(check, blocks, 1e-6);
  f.partial_sums = true;
  if (check)
    for (int i = 0; i < n; ++i) f.expected[0] += values[i];

  const float* in = values.device;
  RUN(f, atomic_per_warp<<<blocks, THREADS>>>(in, f.out, n));
  RUN(f, interleaved_divergent<<<blocks, THREADS>>>(in, f.out, n));
  RUN(f, interleaved_bank_conflicts<<<blocks, THREADS>>>(in, f.out, n));
  RUN(f, sequential_addressing<<<blocks, THREADS>>>(in, f.out, n));
  RUN(f, first_add_on_load<<<blocks / 2, THREADS>>>(in, f.out, n));
  RUN(f, warp_shuffles<<<blocks / 2, THREADS>>>(in, f.out, n));
  RUN(f, grid_stride_scalar<<<resident, THREADS>>>(in, f.out, n));
  RUN(f, grid_stride_float4_atomic<<<resident, THREADS>>>(in, f.out, n));
  return f.failed;
}
