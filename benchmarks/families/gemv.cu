// y = W x for a row-major 8192 x 4096 matrix of halves, with FP32 sums.
#include "family.cuh"

#define OPERANDS \
  const half* __restrict__ w, const half* __restrict__ x, float* __restrict__ y, int rows, int cols

constexpr int THREADS = 256, WARPS = THREADS / 32;

__global__ void thread_per_row(OPERANDS) {
  int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  float sum = 0;
  for (int i = 0; i < cols; ++i) sum += __half2float(w[row * cols + i]) * __half2float(x[i]);
  y[row] = sum;
}

__global__ void warp_per_row(OPERANDS) {
  int row = blockIdx.x * WARPS + threadIdx.x / 32, lane = threadIdx.x % 32;
  float sum = 0;
  for (int i = lane; i < cols; i += 32)
    sum += __half2float(w[row * cols + i]) * __half2float(x[i]);
  sum = warp_sum(sum);
  if (lane == 0) y[row] = sum;
}

__device__ __forceinline__ float dot2(half2 a, half2 b, float sum) {
  float2 u = __half22float2(a), v = __half22float2(b);
  return fmaf(u.x, v.x, fmaf(u.y, v.y, sum));
}

__device__ __forceinline__ float dot8(uint4 a, uint4 b, float sum) {
  for (int j = 0; j < 4; ++j) sum = dot2(((half2*)&a)[j], ((half2*)&b)[j], sum);
  return sum;
}

__global__ void warp_per_row_half2(OPERANDS) {
  int row = blockIdx.x * WARPS + threadIdx.x / 32, lane = threadIdx.x % 32;
  const half2 *w2 = (const half2*)(w + row * cols), *x2 = (const half2*)x;
  float sum = 0;
  for (int i = lane; i < cols / 2; i += 32) sum = dot2(w2[i], x2[i], sum);
  sum = warp_sum(sum);
  if (lane == 0) y[row] = sum;
}

__global__ void warp_per_row_16_bytes(OPERANDS) {
  int row = blockIdx.x * WARPS + threadIdx.x / 32, lane = threadIdx.x % 32;
  const uint4 *w8 = (const uint4*)(w + row * cols), *x8 = (const uint4*)x;
  float sum = 0;
  for (int i = lane; i < cols / 8; i += 32) sum = dot8(w8[i], x8[i], sum);
  sum = warp_sum(sum);
  if (lane == 0) y[row] = sum;
}

__global__ void warp_per_row_x_in_shared(OPERANDS) {
  extern __shared__ uint4 xs[];
  for (int i = threadIdx.x; i < cols / 8; i += THREADS) xs[i] = ((const uint4*)x)[i];
  __syncthreads();
  int row = blockIdx.x * WARPS + threadIdx.x / 32, lane = threadIdx.x % 32;
  const uint4* w8 = (const uint4*)(w + row * cols);
  float sum = 0;
#pragma unroll 4
  for (int i = lane; i < cols / 8; i += 32) sum = dot8(w8[i], xs[i], sum);
  sum = warp_sum(sum);
  if (lane == 0) y[row] = sum;
}

__global__ void thread_per_row_split_k_atomics(OPERANDS) {
  int row = blockIdx.x * blockDim.x + threadIdx.x, share = cols / 8 / gridDim.y;
  if (row >= rows) return;
  const uint4 *w8 = (const uint4*)(w + row * cols), *x8 = (const uint4*)x;
  float sum = 0;
  for (int i = blockIdx.y * share; i < (blockIdx.y + 1) * share; ++i)
    sum = dot8(w8[i], x8[i], sum);
  atomicAdd(y + row, sum);
}

__global__ void warp_per_row_split_k_atomics(OPERANDS) {
  int row = blockIdx.x * WARPS + threadIdx.x / 32, lane = threadIdx.x % 32;
  int share = cols / 8 / gridDim.y;
  const uint4 *w8 = (const uint4*)(w + row * cols), *x8 = (const uint4*)x;
  float sum = 0;
  for (int i = blockIdx.y * share + lane; i < (blockIdx.y + 1) * share; i += 32)
    sum = dot8(w8[i], x8[i], sum);
  sum = warp_sum(sum);
  if (lane == 0) atomicAdd(y + row, sum);
}

__global__ void block_per_four_rows(OPERANDS) {
  __shared__ float part[4][WARPS];
  int row0 = blockIdx.x * 4, t = threadIdx.x;
  float sum[4] = {};
  for (int i = t; i < cols / 8; i += THREADS) {
    uint4 xv = ((const uint4*)x)[i];
    for (int r = 0; r < 4; ++r)
      sum[r] = dot8(((const uint4*)(w + (row0 + r) * cols))[i], xv, sum[r]);
  }
#pragma unroll
  for (int r = 0; r < 4; ++r) {
    sum[r] = warp_sum(sum[r]);
    if (t % 32 == 0) part[r][t / 32] = sum[r];
  }
  __syncthreads();
  if (t >= 4) return;
  float total = 0;
  for (int i = 0; i < WARPS; ++i) total += part[t][i];
  y[row0 + t] = total;
}

int main(int argc, char** argv) {
  const bool check = wants_check(argc, argv);
  const int rows = check ? 16 : 8192, cols = check ? 1280 : 4096;
  Input<half> matrix(rows * cols, 1), vector(cols, 2);
  Family<float> f(check, rows, 1e-4);
  if (check)
    for (int e = 0; e < rows * cols; ++e) f.expected[e / cols] += matrix[e] * vector[e % cols];

  const half *w = matrix.device, *x = vector.device;
  const int by_thread = (rows + 127) / 128, by_warp = rows / WARPS;
  RUN(f, thread_per_row<<<by_thread, 128>>>(w, x, f.out, rows, cols));
  RUN(f, warp_per_row<<<by_warp, THREADS>>>(w, x, f.out, rows, cols));
  RUN(f, warp_per_row_half2<<<by_warp, THREADS>>>(w, x, f.out, rows, cols));
  RUN(f, warp_per_row_16_bytes<<<by_warp, THREADS>>>(w, x, f.out, rows, cols));
  RUN(f, warp_per_row_x_in_shared<<<by_warp, THREADS, cols * 2>>>(w, x, f.out, rows, cols));
  RUN(f, thread_per_row_split_k_atomics<<<dim3(by_thread, 16), 128>>>(w, x, f.out, rows, cols));
  RUN(f, warp_per_row_split_k_atomics<<<dim3(by_warp, 4), THREADS>>>(w, x, f.out, rows, cols));
  RUN(f, block_per_four_rows<<<rows / 4, THREADS>>>(w, x, f.out, rows, cols));
  return f.failed;
}
