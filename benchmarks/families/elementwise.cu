// out = GELU(x + bias) + residual on 2^24 floats, in rows of 1024 that share the bias.
#include "family.cuh"

#define OPERANDS                                               \
  const float* __restrict__ x, const float* __restrict__ bias, \
      const float* __restrict__ residual, float* __restrict__ out, unsigned n

constexpr int WIDTH = 1024;

__device__ __forceinline__ float apply(float x, float bias, float residual) {
  float v = x + bias;
  return 0.5f * v * (1 + tanhf(0.7978845608f * (v + 0.044715f * v * v * v))) + residual;
}

__device__ __forceinline__ float4 apply(float4 x, float4 b, float4 r) {
  return make_float4(apply(x.x, b.x, r.x), apply(x.y, b.y, r.y), apply(x.z, b.z, r.z),
                     apply(x.w, b.w, r.w));
}

__global__ void chunk_per_thread(OPERANDS, unsigned chunk) {
  unsigned first = (blockIdx.x * blockDim.x + threadIdx.x) * chunk;
  for (unsigned i = first; i < min(first + chunk, n); ++i)
    out[i] = apply(x[i], bias[i % WIDTH], residual[i]);
}

template <int THREADS>
__global__ void element_per_thread(OPERANDS) {
  unsigned i = blockIdx.x * THREADS + threadIdx.x;
  if (i < n) out[i] = apply(x[i], bias[i % WIDTH], residual[i]);
}

// The same formula with its constants left as doubles, a common slip.
__global__ void element_per_thread_double_literals(OPERANDS) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float v = x[i] + bias[i % WIDTH];
  out[i] = 0.5 * v * (1.0 + tanh(0.7978845608 * (v + 0.044715 * v * v * v))) + residual[i];
}

__global__ void grid_stride(OPERANDS) {
  for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    out[i] = apply(x[i], bias[i % WIDTH], residual[i]);
}

template <int COUNT>
__global__ void float4s_per_thread(OPERANDS) {
  unsigned first = blockIdx.x * blockDim.x * COUNT + threadIdx.x;
  float4 v[COUNT], b[COUNT], r[COUNT];
#pragma unroll
  for (int j = 0; j < COUNT; ++j) {
    unsigned i = first + j * blockDim.x;
    v[j] = ((const float4*)x)[i];
    b[j] = ((const float4*)bias)[i % (WIDTH / 4)];
    r[j] = ((const float4*)residual)[i];
  }
#pragma unroll
  for (int j = 0; j < COUNT; ++j) ((float4*)out)[first + j * blockDim.x] = apply(v[j], b[j], r[j]);
}

int main(int argc, char** argv) {
  const bool check = wants_check(argc, argv);
  const unsigned n = check ? 8192 : 1 << 24;
  Input<float> input(n, 1, -3, 3), bias(WIDTH, 2), residual(n, 3);
  Family<float> f(check, n, 1e-5);
  for (unsigned i = 0; check && i < n; ++i) {
    double v = input[i] + bias[i % WIDTH];
    double gate = std::tanh(std::sqrt(2 / M_PI) * (v + 0.044715 * v * v * v));
    f.expected[i] = 0.5 * v * (1 + gate) + residual[i];
  }

  const float *x = input.device, *b = bias.device, *r = residual.device;
  RUN(f, chunk_per_thread<<<n / 32 / 256, 256>>>(x, b, r, f.out, n, 32));
  RUN(f, element_per_thread<32><<<n / 32, 32>>>(x, b, r, f.out, n));
  RUN(f, element_per_thread<256><<<n / 256, 256>>>(x, b, r, f.out, n));
  RUN(f, element_per_thread<1024><<<n / 1024, 1024>>>(x, b, r, f.out, n));
  RUN(f, element_per_thread_double_literals<<<n / 256, 256>>>(x, b, r, f.out, n));
  RUN(f, grid_stride<<<check ? 3 : 512, 256>>>(x, b, r, f.out, n));
  RUN(f, float4s_per_thread<1><<<n / 4 / 256, 256>>>(x, b, r, f.out, n));
  RUN(f, float4s_per_thread<4><<<n / 16 / 256, 256>>>(x, b, r, f.out, n));
  return f.failed;
}
