// FP32 matrix product C = A B, row-major, 2048 x 2048 x 2048.
#include "family.cuh"

#define OPERANDS \
  const float* __restrict__ a, const float* __restrict__ b, float* __restrict__ c, int n, int k

__global__ void naive_uncoalesced(OPERANDS) {
  int row = blockIdx.x * blockDim.x + threadIdx.x, col = blockIdx.y * blockDim.y + threadIdx.y;
  float sum = 0;
  for (int i = 0; i < k; ++i) sum += a[row * k + i] * b[i * n + col];
  c[row * n + col] = sum;
}

__global__ void naive_coalesced(OPERANDS) {
  int col = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
  float sum = 0;
  for (int i = 0; i < k; ++i) sum += a[row * k + i] * b[i * n + col];
  c[row * n + col] = sum;
}

__global__ void shared_tile(OPERANDS) {
  __shared__ float as[32][32], bs[32][32];
  int x = threadIdx.x, y = threadIdx.y, col = blockIdx.x * 32 + x, row = blockIdx.y * 32 + y;
  float sum = 0;
  for (int k0 = 0; k0 < k; k0 += 32) {
    as[y][x] = a[row * k + k0 + x];
    bs[y][x] = b[(k0 + y) * n + col];
    __syncthreads();
    for (int i = 0; i < 32; ++i) sum += as[y][i] * bs[i][x];
    __syncthreads();
  }
  c[row * n + col] = sum;
}

__global__ void __launch_bounds__(512) register_tile_1d(OPERANDS) {
  __shared__ float as[64][8], bs[8][64];
  int t = threadIdx.x, x = t % 64, y = t / 64, row0 = blockIdx.y * 64, col0 = blockIdx.x * 64;
  float sum[8] = {};
  for (int k0 = 0; k0 < k; k0 += 8) {
    as[t / 8][t % 8] = a[(row0 + t / 8) * k + k0 + t % 8];
    bs[y][x] = b[(k0 + y) * n + col0 + x];
    __syncthreads();
    for (int i = 0; i < 8; ++i)
      for (int r = 0; r < 8; ++r) sum[r] += as[y * 8 + r][i] * bs[i][x];
    __syncthreads();
  }
  for (int r = 0; r < 8; ++r) c[(row0 + y * 8 + r) * n + col0 + x] = sum[r];
}

__device__ __forceinline__ void add_outer(float (&sum)[8][8], const float* u, const float* v) {
#pragma unroll
  for (int r = 0; r < 8; ++r)
#pragma unroll
    for (int s = 0; s < 8; ++s) sum[r][s] += u[r] * v[s];
}

__global__ void __launch_bounds__(256) register_tile_2d(OPERANDS) {
  __shared__ float as[128][8], bs[8][128];
  int t = threadIdx.x, x = t % 16 * 8, y = t / 16 * 8;
  int row0 = blockIdx.y * 128, col0 = blockIdx.x * 128;
  float sum[8][8] = {}, u[8], v[8];
  for (int k0 = 0; k0 < k; k0 += 8) {
    for (int pass = 0; pass < 4; ++pass) {
      int e = pass * 256 + t;
      as[e / 8][e % 8] = a[(row0 + e / 8) * k + k0 + e % 8];
      bs[e / 128][e % 128] = b[(k0 + e / 128) * n + col0 + e % 128];
    }
    __syncthreads();
    for (int i = 0; i < 8; ++i) {
      for (int r = 0; r < 8; ++r) u[r] = as[y + r][i], v[r] = bs[i][x + r];
      add_outer(sum, u, v);
    }
    __syncthreads();
  }
  for (int r = 0; r < 8; ++r)
    for (int s = 0; s < 8; ++s) c[(row0 + y + r) * n + col0 + x + s] = sum[r][s];
}

__device__ __forceinline__ float4 load4(const float* p) { return *(const float4*)p; }
__device__ __forceinline__ void put4(float* to, float4 v, int stride = 1) {
  to[0] = v.x, to[stride] = v.y, to[2 * stride] = v.z, to[3 * stride] = v.w;
}
__device__ __forceinline__ void store4(float* to, const float* v) {
  *(float4*)to = make_float4(v[0], v[1], v[2], v[3]);
}

__global__ void __launch_bounds__(256) float4_transposed_a(OPERANDS) {
  __shared__ __align__(16) float as[8][128], bs[8][128];
  int t = threadIdx.x, x = t % 16 * 8, y = t / 16 * 8;
  int row0 = blockIdx.y * 128, col0 = blockIdx.x * 128;
  float sum[8][8] = {}, u[8], v[8];
  for (int k0 = 0; k0 < k; k0 += 8) {
    put4(&as[t % 2 * 4][t / 2], load4(a + (row0 + t / 2) * k + k0 + t % 2 * 4), 128);
    *(float4*)&bs[t / 32][t % 32 * 4] = load4(b + (k0 + t / 32) * n + col0 + t % 32 * 4);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      put4(u, load4(&as[i][y])), put4(u + 4, load4(&as[i][y + 4]));
      put4(v, load4(&bs[i][x])), put4(v + 4, load4(&bs[i][x + 4]));
      add_outer(sum, u, v);
    }
    __syncthreads();
  }
  for (int r = 0; r < 8; ++r)
    for (int s = 0; s < 8; s += 4) store4(c + (row0 + y + r) * n + col0 + x + s, &sum[r][s]);
}

// A warp owns 32 x 64 of the tile, and a lane four 4 x 4 patches of that.
__global__ void __launch_bounds__(256, 2) warp_tile_double_buffer(OPERANDS) {
  __shared__ __align__(16) float as[2][8][132], bs[2][8][128];
  int t = threadIdx.x, warp = t / 32, lane = t % 32;
  int x = warp % 2 * 64 + lane % 8 * 4, y = warp / 2 * 32 + lane / 8 * 4;
  int row0 = blockIdx.y * 128, col0 = blockIdx.x * 128;
  a += (row0 + t / 2) * k + t % 2 * 4;
  b += warp * n + col0 + lane * 4;
  float sum[8][8] = {}, u[8], v[8];
  float4 next_a = load4(a), next_b = load4(b);
  for (int k0 = 0, stage = 0; k0 < k; k0 += 8, stage ^= 1) {
    put4(&as[stage][t % 2 * 4][t / 2], next_a, 132);
    *(float4*)&bs[stage][warp][lane * 4] = next_b;
    __syncthreads();
    if (k0 + 8 < k) next_a = load4(a + k0 + 8), next_b = load4(b + (k0 + 8) * n);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      put4(u, load4(&as[stage][i][y])), put4(u + 4, load4(&as[stage][i][y + 16]));
      put4(v, load4(&bs[stage][i][x])), put4(v + 4, load4(&bs[stage][i][x + 32]));
      add_outer(sum, u, v);
    }
  }
  for (int r = 0; r < 8; ++r)
    for (int s = 0; s < 8; s += 4)
      store4(c + (row0 + y + r / 4 * 16 + r % 4) * n + col0 + x + s * 8, &sum[r][s]);
}

int main(int argc, char** argv) {
  const bool check = wants_check(argc, argv);
  const int m = check ? 128 : 2048, n = check ? 256 : 2048, k = check ? 64 : 2048;
  Input<float> left(m * k, 1), right(k * n, 2);
  Family<float> f(check, m * n, 1e-4);
  if (check)
    for (int e = 0; e < m * n; ++e)
      for (int i = 0; i < k; ++i) f.expected[e] += left[e / n * k + i] * right[i * n + e % n];

  const float *a = left.device, *b = right.device;
  const dim3 tiles(n / 128, m / 128);
  RUN(f, naive_uncoalesced<<<dim3(m / 16, n / 16), dim3(16, 16)>>>(a, b, f.out, n, k));
  RUN(f, naive_coalesced<<<dim3(n / 32, m / 8), dim3(32, 8)>>>(a, b, f.out, n, k));
  RUN(f, shared_tile<<<dim3(n / 32, m / 32), dim3(32, 32)>>>(a, b, f.out, n, k));
  RUN(f, register_tile_1d<<<dim3(n / 64, m / 64), 512>>>(a, b, f.out, n, k));
  RUN(f, register_tile_2d<<<tiles, 256>>>(a, b, f.out, n, k));
  RUN(f, float4_transposed_a<<<tiles, 256>>>(a, b, f.out, n, k));
  RUN(f, warp_tile_double_buffer<<<tiles, 256>>>(a, b, f.out, n, k));
  return f.failed;
}
