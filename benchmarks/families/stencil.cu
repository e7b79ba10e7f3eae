// 5 x 5 convolution of 4096 x 4096 floats, with zeros beyond the edges.
#include "family.cuh"

#define OPERANDS const float* __restrict__ in, float* __restrict__ out, int n

constexpr int R = 2, K = 2 * R + 1;
__constant__ float taps[K * K];

__device__ __forceinline__ float pixel(const float* in, int n, int y, int x) {
  return y >= 0 && y < n && x >= 0 && x < n ? in[y * n + x] : 0;
}

__device__ __forceinline__ float convolve(const float* in, const float* w, int n, int y, int x) {
  float sum = 0;
  for (int i = 0; i < K; ++i)
    for (int j = 0; j < K; ++j) sum += w[i * K + j] * pixel(in, n, y + i - R, x + j - R);
  return sum;
}

__global__ void column_major_threads(const float* in, float* out, int n, const float* weights) {
  int y = blockIdx.x * blockDim.x + threadIdx.x, x = blockIdx.y * blockDim.y + threadIdx.y;
  out[y * n + x] = convolve(in, weights, n, y, x);
}

__global__ void naive(const float* in, float* out, int n, const float* weights) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  out[y * n + x] = convolve(in, weights, n, y, x);
}

__global__ void constant_weights(OPERANDS) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  out[y * n + x] = convolve(in, taps, n, y, x);
}

template <int ROWS_PER_THREAD>
__global__ void shared_tile_with_halo(OPERANDS) {
  constexpr int HEIGHT = 8 * ROWS_PER_THREAD + 2 * R, WIDTH = 32 + 2 * R;
  __shared__ float tile[HEIGHT][WIDTH];
  int x0 = blockIdx.x * 32, y0 = blockIdx.y * 8 * ROWS_PER_THREAD;
  for (int e = threadIdx.y * 32 + threadIdx.x; e < HEIGHT * WIDTH; e += 256)
    tile[e / WIDTH][e % WIDTH] = pixel(in, n, y0 + e / WIDTH - R, x0 + e % WIDTH - R);
  __syncthreads();
#pragma unroll
  for (int r = 0; r < ROWS_PER_THREAD; ++r) {
    int x = threadIdx.x, y = threadIdx.y * ROWS_PER_THREAD + r;
    float sum = 0;
    for (int i = 0; i < K; ++i)
      for (int j = 0; j < K; ++j) sum += taps[i * K + j] * tile[y + i][x + j];
    out[(y0 + y) * n + x0 + x] = sum;
  }
}

// A thread walks down 16 rows of one column and loads only the window's new row.
__global__ void register_sliding_window(OPERANDS) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y0 = blockIdx.y * 16;
  float window[K][K];
  for (int i = 1; i < K; ++i)
    for (int j = 0; j < K; ++j) window[i][j] = pixel(in, n, y0 + i - 1 - R, x + j - R);
#pragma unroll
  for (int r = 0; r < 16; ++r) {
    float sum = 0;
    for (int i = 0; i < K; ++i)
      for (int j = 0; j < K; ++j) {
        window[i][j] = i + 1 < K ? window[i + 1][j] : pixel(in, n, y0 + r + R, x + j - R);
        sum += taps[i * K + j] * window[i][j];
      }
    out[(y0 + r) * n + x] = sum;
  }
}

template <int ROWS_PER_THREAD>
__global__ void float4_patch(OPERANDS) {
  int x = (blockIdx.x * blockDim.x + threadIdx.x) * 4;
  int y0 = (blockIdx.y * blockDim.y + threadIdx.y) * ROWS_PER_THREAD;
  float sum[ROWS_PER_THREAD][4] = {};
#pragma unroll
  for (int line = 0; line < ROWS_PER_THREAD + 2 * R; ++line) {
    int y = y0 + line - R;
    bool inside = y >= 0 && y < n;
    float2 left = inside && x > 0 ? *(const float2*)(in + y * n + x - 2) : float2{};
    float4 mid = inside ? *(const float4*)(in + y * n + x) : float4{};
    float2 right = inside && x + 4 < n ? *(const float2*)(in + y * n + x + 4) : float2{};
    float v[8] = {left.x, left.y, mid.x, mid.y, mid.z, mid.w, right.x, right.y};
#pragma unroll
    for (int r = 0; r < ROWS_PER_THREAD; ++r)
      if (line >= r && line - r < K)
        for (int j = 0; j < K; ++j)
          for (int s = 0; s < 4; ++s) sum[r][s] += taps[(line - r) * K + j] * v[s + j];
  }
  for (int r = 0; r < ROWS_PER_THREAD; ++r)
    *(float4*)(out + (y0 + r) * n + x) = make_float4(sum[r][0], sum[r][1], sum[r][2], sum[r][3]);
}

int main(int argc, char** argv) {
  const bool check = wants_check(argc, argv);
  const int n = check ? 128 : 4096;
  Input<float> image(n * n, 1), weights(K * K, 2);
  CUDA_OK(cudaMemcpyToSymbol(taps, weights.host.data(), sizeof(taps)));
  Family<float> f(check, n * n, 1e-5);
  for (int e = 0; check && e < n * n; ++e)
    for (int t = 0; t < K * K; ++t) {
      int y = e / n + t / K - R, x = e % n + t % K - R;
      if (y >= 0 && y < n && x >= 0 && x < n) f.expected[e] += weights[t] * image[y * n + x];
    }

  const float* in = image.device;
  const dim3 grid(n / 32, n / 8), block(32, 8);
  RUN(f, column_major_threads<<<grid, block>>>(in, f.out, n, weights.device));
  RUN(f, naive<<<grid, block>>>(in, f.out, n, weights.device));
  RUN(f, constant_weights<<<grid, block>>>(in, f.out, n));
  RUN(f, shared_tile_with_halo<1><<<grid, block>>>(in, f.out, n));
  RUN(f, shared_tile_with_halo<4><<<dim3(n / 32, n / 32), block>>>(in, f.out, n));
  RUN(f, register_sliding_window<<<dim3(n / 128, n / 16), 128>>>(in, f.out, n));
  RUN(f, float4_patch<1><<<dim3(n / 128, n / 8), block>>>(in, f.out, n));
  RUN(f, float4_patch<4><<<dim3(n / 128, n / 32), block>>>(in, f.out, n));
  return f.failed;
}
