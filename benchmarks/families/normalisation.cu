// LayerNorm of each of 8192 rows of 4096 halves, with FP32 statistics.
#include "family.cuh"

#define OPERANDS                                               \
  const half* __restrict__ in, const half* __restrict__ gamma, \
      const half* __restrict__ beta, half* __restrict__ out, int rows, int cols

constexpr int COLS = 4096, THREADS = 256, WARPS = THREADS / 32;
constexpr float EPSILON = 1e-5f;

// Sums over the TEAM threads that share a row: one thread, a warp or the block.
template <int TEAM>
__device__ float team_sum(float value) {
  if constexpr (TEAM >= 32) value = warp_sum(value);
  if constexpr (TEAM > 32) {
    __shared__ float part[TEAM / 32];
    int lane = threadIdx.x % 32;
    if (lane == 0) part[threadIdx.x / 32] = value;
    __syncthreads();
    value = warp_sum(lane < TEAM / 32 ? part[lane] : 0);
    __syncthreads();
  }
  return value;
}

__device__ __forceinline__ half normalise(half x, float mean, float scale, half g, half b) {
  return __float2half((float(x) - mean) * scale * float(g) + float(b));
}

template <int TEAM>
__device__ __forceinline__ void three_passes(OPERANDS) {
  int t = blockIdx.x * blockDim.x + threadIdx.x, row = t / TEAM, first = t % TEAM;
  if (row >= rows) return;
  in += row * cols, out += row * cols;
  float sum = 0, squares = 0;
  for (int i = first; i < cols; i += TEAM) sum += float(in[i]);
  float mean = team_sum<TEAM>(sum) / cols;
  for (int i = first; i < cols; i += TEAM) {
    float deviation = float(in[i]) - mean;
    squares += deviation * deviation;
  }
  float scale = rsqrtf(team_sum<TEAM>(squares) / cols + EPSILON);
  for (int i = first; i < cols; i += TEAM)
    out[i] = normalise(in[i], mean, scale, gamma[i], beta[i]);
}

__global__ void thread_per_row(OPERANDS) { three_passes<1>(in, gamma, beta, out, rows, cols); }
__global__ void warp_per_row(OPERANDS) { three_passes<32>(in, gamma, beta, out, rows, cols); }

template <int TEAM>
__global__ void block_per_row(OPERANDS) { three_passes<TEAM>(in, gamma, beta, out, rows, cols); }

__device__ __forceinline__ uint4 load8(const half* p, int i) { return ((const uint4*)p)[i]; }

struct Moments {
  float sum = 0, squares = 0, mean, scale;

  __device__ void add(uint4 x) {
    for (int j = 0; j < 4; ++j) {
      float2 v = __half22float2(((half2*)&x)[j]);
      sum += v.x + v.y;
      squares += v.x * v.x + v.y * v.y;
    }
  }
  template <int TEAM>
  __device__ void finish(int cols) {
    mean = team_sum<TEAM>(sum) / cols;
    scale = rsqrtf(team_sum<TEAM>(squares) / cols - mean * mean + EPSILON);
  }
  __device__ uint4 apply(uint4 x, uint4 g, uint4 b) const {
    uint4 y;
    for (int j = 0; j < 8; ++j)
      ((half*)&y)[j] = normalise(((half*)&x)[j], mean, scale, ((half*)&g)[j], ((half*)&b)[j]);
    return y;
  }
};

__global__ void warp_per_row_16_bytes(OPERANDS) {
  int row = blockIdx.x * WARPS + threadIdx.x / 32, lane = threadIdx.x % 32;
  in += row * cols, out += row * cols;
  Moments m;
  for (int i = lane; i < cols / 8; i += 32) m.add(load8(in, i));
  m.finish<32>(cols);
  for (int i = lane; i < cols / 8; i += 32)
    ((uint4*)out)[i] = m.apply(load8(in, i), load8(gamma, i), load8(beta, i));
}

__global__ void block_per_row_16_bytes(OPERANDS) {
  in += blockIdx.x * cols, out += blockIdx.x * cols;
  Moments m;
  for (int i = threadIdx.x; i < cols / 8; i += THREADS) m.add(load8(in, i));
  m.finish<THREADS>(cols);
  for (int i = threadIdx.x; i < cols / 8; i += THREADS)
    ((uint4*)out)[i] = m.apply(load8(in, i), load8(gamma, i), load8(beta, i));
}

__global__ void warp_per_row_cached_in_shared(OPERANDS) {
  __shared__ uint4 cache[4][COLS / 8];
  int warp = threadIdx.x / 32, lane = threadIdx.x % 32, row = blockIdx.x * 4 + warp;
  in += row * cols, out += row * cols;
  Moments m;
  for (int i = lane; i < cols / 8; i += 32) m.add(cache[warp][i] = load8(in, i));
  m.finish<32>(cols);
  for (int i = lane; i < cols / 8; i += 32)
    ((uint4*)out)[i] = m.apply(cache[warp][i], load8(gamma, i), load8(beta, i));
}

__global__ void __launch_bounds__(128) block_per_row_cached_in_registers(OPERANDS) {
  constexpr int COUNT = COLS / 8 / 128;
  in += blockIdx.x * COLS, out += blockIdx.x * COLS;
  uint4 cache[COUNT];
  Moments m;
#pragma unroll
  for (int j = 0; j < COUNT; ++j) m.add(cache[j] = load8(in, j * 128 + threadIdx.x));
  m.finish<128>(COLS);
#pragma unroll
  for (int j = 0; j < COUNT; ++j) {
    int i = j * 128 + threadIdx.x;
    ((uint4*)out)[i] = m.apply(cache[j], load8(gamma, i), load8(beta, i));
  }
}

int main(int argc, char** argv) {
  const bool check = wants_check(argc, argv);
  const int rows = check ? 8 : 8192;
  Input<half> input(rows * COLS, 1, -1, 2), gamma(COLS, 2, 0.5f, 1.5f), beta(COLS, 3);
  Family<half> f(check, rows * COLS, 1e-3);
  for (int first = 0; check && first < rows * COLS; first += COLS) {
    double mean = 0, variance = 0;
    for (int i = 0; i < COLS; ++i) mean += input[first + i] / COLS;
    for (int i = 0; i < COLS; ++i) variance += std::pow(input[first + i] - mean, 2) / COLS;
    for (int i = 0; i < COLS; ++i)
      f.expected[first + i] =
          (input[first + i] - mean) / std::sqrt(variance + EPSILON) * gamma[i] + beta[i];
  }

  const half *x = input.device, *g = gamma.device, *b = beta.device;
  RUN(f, thread_per_row<<<(rows + 63) / 64, 64>>>(x, g, b, f.out, rows, COLS));
  RUN(f, warp_per_row<<<rows / WARPS, THREADS>>>(x, g, b, f.out, rows, COLS));
  RUN(f, block_per_row<256><<<rows, 256>>>(x, g, b, f.out, rows, COLS));
  RUN(f, block_per_row<1024><<<rows, 1024>>>(x, g, b, f.out, rows, COLS));
  RUN(f, warp_per_row_16_bytes<<<rows / WARPS, THREADS>>>(x, g, b, f.out, rows, COLS));
  RUN(f, block_per_row_16_bytes<<<rows, THREADS>>>(x, g, b, f.out, rows, COLS));
  RUN(f, warp_per_row_cached_in_shared<<<rows / 4, 128>>>(x, g, b, f.out, rows, COLS));
  RUN(f, block_per_row_cached_in_registers<<<rows, 128>>>(x, g, b, f.out, rows, COLS));
  return f.failed;
}
