// Out-of-place transpose of 4096 x 4096 floats.
#include "family.cuh"

#define OPERANDS const float* __restrict__ in, float* __restrict__ out, int n

__global__ void strided_writes(OPERANDS) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  out[x * n + y] = in[y * n + x];
}

__global__ void strided_reads(OPERANDS) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  out[y * n + x] = in[x * n + y];
}

__global__ void shared_one_element_per_thread(OPERANDS) {
  __shared__ float tile[32][33];
  int x = threadIdx.x, y = threadIdx.y, x0 = blockIdx.x * 32, y0 = blockIdx.y * 32;
  tile[y][x] = in[(y0 + y) * n + x0 + x];
  __syncthreads();
  out[(x0 + y) * n + y0 + x] = tile[x][y];
}

template <int PAD>
__global__ void shared_tile_pad(OPERANDS) {
  __shared__ float tile[32][32 + PAD];
  int x = threadIdx.x, y = threadIdx.y, x0 = blockIdx.x * 32, y0 = blockIdx.y * 32;
  for (int j = 0; j < 32; j += 8) tile[y + j][x] = in[(y0 + y + j) * n + x0 + x];
  __syncthreads();
  for (int j = 0; j < 32; j += 8) out[(x0 + y + j) * n + y0 + x] = tile[x][y + j];
}

__global__ void shared_tile_swizzled(OPERANDS) {
  __shared__ float tile[32][32];
  int x = threadIdx.x, y = threadIdx.y, x0 = blockIdx.x * 32, y0 = blockIdx.y * 32;
  for (int j = 0; j < 32; j += 8) tile[y + j][x ^ (y + j)] = in[(y0 + y + j) * n + x0 + x];
  __syncthreads();
  for (int j = 0; j < 32; j += 8) out[(x0 + y + j) * n + y0 + x] = tile[x][x ^ (y + j)];
}

__global__ void float4_in_registers(OPERANDS) {
  int x = (blockIdx.x * blockDim.x + threadIdx.x) * 4;
  int y = (blockIdx.y * blockDim.y + threadIdx.y) * 4;
  float4 r[4];
  for (int j = 0; j < 4; ++j) r[j] = *(const float4*)(in + (y + j) * n + x);
  *(float4*)(out + (x + 0) * n + y) = make_float4(r[0].x, r[1].x, r[2].x, r[3].x);
  *(float4*)(out + (x + 1) * n + y) = make_float4(r[0].y, r[1].y, r[2].y, r[3].y);
  *(float4*)(out + (x + 2) * n + y) = make_float4(r[0].z, r[1].z, r[2].z, r[3].z);
  *(float4*)(out + (x + 3) * n + y) = make_float4(r[0].w, r[1].w, r[2].w, r[3].w);
}

__global__ void float4_through_shared(OPERANDS) {
  __shared__ float tile[64][65];
  int x = threadIdx.x * 4, x0 = blockIdx.x * 64, y0 = blockIdx.y * 64;
  for (int j = 0; j < 64; j += 16) {
    int y = threadIdx.y + j;
    float4 v = *(const float4*)(in + (y0 + y) * n + x0 + x);
    tile[y][x] = v.x, tile[y][x + 1] = v.y, tile[y][x + 2] = v.z, tile[y][x + 3] = v.w;
  }
  __syncthreads();
  for (int j = 0; j < 64; j += 16) {
    int y = threadIdx.y + j;
    *(float4*)(out + (x0 + y) * n + y0 + x) =
        make_float4(tile[x][y], tile[x + 1][y], tile[x + 2][y], tile[x + 3][y]);
  }
}

int main(int argc, char** argv) {
  const bool check = wants_check(argc, argv);
  const int n = check ? 128 : 4096;
  Input<float> matrix(n * n, 1);
  Family<float> f(check, n * n, 0);
  if (check)
    for (int e = 0; e < n * n; ++e) f.expected[e] = matrix[e % n * n + e / n];

  const float* in = matrix.device;
  const dim3 block(32, 8), elements(n / 32, n / 8), tiles(n / 32, n / 32), wide(n / 64, n / 64);
  RUN(f, strided_writes<<<elements, block>>>(in, f.out, n));
  RUN(f, strided_reads<<<elements, block>>>(in, f.out, n));
  RUN(f, shared_one_element_per_thread<<<tiles, dim3(32, 32)>>>(in, f.out, n));
  RUN(f, shared_tile_pad<0><<<tiles, block>>>(in, f.out, n));
  RUN(f, shared_tile_pad<1><<<tiles, block>>>(in, f.out, n));
  RUN(f, shared_tile_swizzled<<<tiles, block>>>(in, f.out, n));
  RUN(f, float4_in_registers<<<wide, dim3(16, 16)>>>(in, f.out, n));
  RUN(f, float4_through_shared<<<wide, dim3(16, 16)>>>(in, f.out, n));
  return f.failed;
}
