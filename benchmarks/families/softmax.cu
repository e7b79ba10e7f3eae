// Softmax of each of 8192 rows of 2048 floats.
#include "family.cuh"

#define OPERANDS const float* __restrict__ in, float* __restrict__ out, int rows, int cols

constexpr int COLS = 2048, THREADS = 256, WARPS = THREADS / 32;

__device__ float warp_max(float value) {
  for (int step = 16; step > 0; step /= 2)
    value = fmaxf(value, __shfl_xor_sync(0xffffffff, value, step));
  return value;
}

__global__ void thread_per_row(OPERANDS) {
  int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  in += row * cols, out += row * cols;
  float top = -INFINITY, sum = 0;
  for (int i = 0; i < cols; ++i) top = fmaxf(top, in[i]);
  for (int i = 0; i < cols; ++i) sum += expf(in[i] - top);
  for (int i = 0; i < cols; ++i) out[i] = expf(in[i] - top) / sum;
}

template <bool MAX>
__device__ float tree_reduce(float value) {
  __shared__ float part[THREADS];
  int t = threadIdx.x;
  part[t] = value;
  __syncthreads();
  for (int step = THREADS / 2; step > 0; step /= 2) {
    if (t < step) part[t] = MAX ? fmaxf(part[t], part[t + step]) : part[t] + part[t + step];
    __syncthreads();
  }
  return part[0];
}

__global__ void block_per_row_shared_tree(OPERANDS) {
  in += blockIdx.x * cols, out += blockIdx.x * cols;
  float top = -INFINITY, sum = 0;
  for (int i = threadIdx.x; i < cols; i += THREADS) top = fmaxf(top, in[i]);
  top = tree_reduce<true>(top);
  for (int i = threadIdx.x; i < cols; i += THREADS) sum += out[i] = expf(in[i] - top);
  sum = tree_reduce<false>(sum);
  for (int i = threadIdx.x; i < cols; i += THREADS) out[i] /= sum;
}

__global__ void warp_per_row(OPERANDS) {
  int row = blockIdx.x * WARPS + threadIdx.x / 32, lane = threadIdx.x % 32;
  in += row * cols, out += row * cols;
  float top = -INFINITY, sum = 0;
  for (int i = lane; i < cols; i += 32) top = fmaxf(top, in[i]);
  top = warp_max(top);
  for (int i = lane; i < cols; i += 32) sum += expf(in[i] - top);
  sum = warp_sum(sum);
  for (int i = lane; i < cols; i += 32) out[i] = expf(in[i] - top) / sum;
}

__global__ void warp_per_row_online(OPERANDS) {
  int row = blockIdx.x * WARPS + threadIdx.x / 32, lane = threadIdx.x % 32;
  in += row * cols, out += row * cols;
  float top = -INFINITY, sum = 0;
  for (int i = lane; i < cols; i += 32) {
    float next = fmaxf(top, in[i]);
    sum = sum * __expf(top - next) + __expf(in[i] - next);
    top = next;
  }
  float row_top = warp_max(top), scale = 1 / warp_sum(sum * __expf(top - row_top));
  for (int i = lane; i < cols; i += 32) out[i] = __expf(in[i] - row_top) * scale;
}

template <bool MAX>
__device__ float shuffle_reduce(float value) {
  __shared__ float part[WARPS];
  value = MAX ? warp_max(value) : warp_sum(value);
  if (threadIdx.x % 32 == 0) part[threadIdx.x / 32] = value;
  __syncthreads();
  value = part[0];
  for (int w = 1; w < WARPS; ++w) value = MAX ? fmaxf(value, part[w]) : value + part[w];
  return value;
}

__global__ void block_per_row_cached_in_shared(OPERANDS) {
  __shared__ float cache[COLS];
  in += blockIdx.x * cols, out += blockIdx.x * cols;
  float top = -INFINITY, sum = 0;
  for (int i = threadIdx.x; i < cols; i += THREADS) top = fmaxf(top, cache[i] = in[i]);
  top = shuffle_reduce<true>(top);
  for (int i = threadIdx.x; i < cols; i += THREADS) sum += cache[i] = __expf(cache[i] - top);
  float scale = 1 / shuffle_reduce<false>(sum);
  for (int i = threadIdx.x; i < cols; i += THREADS) out[i] = cache[i] * scale;
}

template <int THREADS_PER_ROW>
__global__ void __launch_bounds__(THREADS) float4_in_registers(OPERANDS) {
  static_assert(THREADS_PER_ROW == 32 || THREADS_PER_ROW == THREADS);
  constexpr int COUNT = COLS / 4 / THREADS_PER_ROW;
  int t = blockIdx.x * THREADS + threadIdx.x;
  int first = t / THREADS_PER_ROW * (COLS / 4) + t % THREADS_PER_ROW;
  float4 v[COUNT];
  float top = -INFINITY, sum = 0;
#pragma unroll
  for (int j = 0; j < COUNT; ++j) {
    v[j] = ((const float4*)in)[first + j * THREADS_PER_ROW];
    top = fmaxf(top, fmaxf(fmaxf(v[j].x, v[j].y), fmaxf(v[j].z, v[j].w)));
  }
  top = THREADS_PER_ROW == 32 ? warp_max(top) : shuffle_reduce<true>(top);
#pragma unroll
  for (float4& e : v) {
    e = make_float4(__expf(e.x - top), __expf(e.y - top), __expf(e.z - top), __expf(e.w - top));
    sum += (e.x + e.y) + (e.z + e.w);
  }
  float scale = 1 / (THREADS_PER_ROW == 32 ? warp_sum(sum) : shuffle_reduce<false>(sum));
#pragma unroll
  for (int j = 0; j < COUNT; ++j)
    ((float4*)out)[first + j * THREADS_PER_ROW] =
        make_float4(v[j].x * scale, v[j].y * scale, v[j].z * scale, v[j].w * scale);
}

int main(int argc, char** argv) {
  const bool check = wants_check(argc, argv);
  const int rows = check ? 16 : 8192;
  Input<float> logits(rows * COLS, 1, -4, 4);
  Family<float> f(check, rows * COLS, 1e-7);
  for (int row = 0; check && row < rows; ++row) {
    double sum = 0;
    for (int i = row * COLS; i < (row + 1) * COLS; ++i) sum += std::exp(logits[i]);
    for (int i = row * COLS; i < (row + 1) * COLS; ++i) f.expected[i] = std::exp(logits[i]) / sum;
  }

  const float* in = logits.device;
  RUN(f, thread_per_row<<<(rows + 127) / 128, 128>>>(in, f.out, rows, COLS));
  RUN(f, block_per_row_shared_tree<<<rows, THREADS>>>(in, f.out, rows, COLS));
  RUN(f, warp_per_row<<<rows / WARPS, THREADS>>>(in, f.out, rows, COLS));
  RUN(f, warp_per_row_online<<<rows / WARPS, THREADS>>>(in, f.out, rows, COLS));
  RUN(f, block_per_row_cached_in_shared<<<rows, THREADS>>>(in, f.out, rows, COLS));
  RUN(f, float4_in_registers<32><<<rows / WARPS, THREADS>>>(in, f.out, rows, COLS));
  RUN(f, float4_in_registers<THREADS><<<rows, THREADS>>>(in, f.out, rows, COLS));
  return f.failed;
}
