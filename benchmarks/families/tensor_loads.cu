// FP16 matrix product with FP32 sums, row-major, 2048 x 2048 x 2048, by how operands are loaded.
#include <mma.h>

#include "family.cuh"

using namespace nvcuda;

#define OPERANDS \
  const half* __restrict__ a, const half* __restrict__ b, float* __restrict__ c, int n, int k

// A block of 8 warps owns 128 x 128 of C and takes 32 of K at a time. A warp owns 64 x 32.
constexpr int BM = 128, BN = 128, BK = 32, THREADS = 256;
__device__ inline int warp_row() { return threadIdx.x / 128 * 64; }
__device__ inline int warp_col() { return threadIdx.x / 32 % 4 * 32; }

template <int PAD>
struct Linear {
  static constexpr int LDA = BK + PAD, LDB = BN + PAD;
  __device__ static int a(int row, int col) { return row * LDA + col; }
  __device__ static int b(int row, int col) { return row * LDB + col; }
};

struct Swizzled {
  static constexpr int LDA = BK, LDB = BN;
  __device__ static int a(int row, int col) { return row * LDA + (col ^ (row / 2 % 4 * 8)); }
  __device__ static int b(int row, int col) { return row * LDB + (col ^ (row % 8 * 8)); }
};

__device__ inline unsigned shared_address(const void* p) { return __cvta_generic_to_shared(p); }

template <bool ASYNC>
__device__ __forceinline__ void copy16(half* to, const half* from) {
  if constexpr (ASYNC)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)), "l"(from)
                 : "memory");
  else
    *(uint4*)to = *(const uint4*)from;
}

template <class Layout, bool ASYNC>
__device__ __forceinline__ void load_tiles(half* as, half* bs, const half* a, const half* b,
                                           int n, int k, int k0) {
#pragma unroll
  for (int pass = 0; pass < 2; ++pass) {
    unsigned e = (pass * THREADS + threadIdx.x) * 8;
    int a_row = e / BK, a_col = e % BK, b_row = e / BN, b_col = e % BN;
    copy16<ASYNC>(as + Layout::a(a_row, a_col), a + (blockIdx.y * BM + a_row) * k + k0 + a_col);
    copy16<ASYNC>(bs + Layout::b(b_row, b_col), b + (k0 + b_row) * n + blockIdx.x * BN + b_col);
  }
}

struct WmmaTile {
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum[4][2];

  __device__ WmmaTile() {
    for (int i = 0; i < 8; ++i) wmma::fill_fragment(sum[i / 2][i % 2], 0.0f);
  }
  __device__ __forceinline__ void add(const half* a, int lda, const half* b, int ldb) {
    wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> fa;
    wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> fb[2];
    for (int j = 0; j < 2; ++j) wmma::load_matrix_sync(fb[j], b + warp_col() + j * 16, ldb);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      wmma::load_matrix_sync(fa, a + (warp_row() + i * 16) * lda, lda);
      for (int j = 0; j < 2; ++j) wmma::mma_sync(sum[i][j], fa, fb[j], sum[i][j]);
    }
  }
  __device__ __forceinline__ void store(float* c, int n) {
    c += (blockIdx.y * BM + warp_row()) * n + blockIdx.x * BN + warp_col();
#pragma unroll
    for (int i = 0; i < 4; ++i)
      for (int j = 0; j < 2; ++j)
        wmma::store_matrix_sync(c + i * 16 * n + j * 16, sum[i][j], n, wmma::mem_row_major);
  }
};

__global__ void __launch_bounds__(THREADS) wmma_from_global(OPERANDS) {
  WmmaTile tile;
  for (int k0 = 0; k0 < k; k0 += 16)
    tile.add(a + blockIdx.y * BM * k + k0, k, b + k0 * n + blockIdx.x * BN, n);
  tile.store(c, n);
}

template <int PAD>
__global__ void __launch_bounds__(THREADS, 2) wmma_from_shared_pad(OPERANDS) {
  using L = Linear<PAD>;
  __shared__ __align__(128) half as[BM * L::LDA], bs[BK * L::LDB];
  WmmaTile tile;
  for (int k0 = 0; k0 < k; k0 += BK) {
    load_tiles<L, false>(as, bs, a, b, n, k, k0);
    __syncthreads();
    for (int i = 0; i < BK; i += 16) tile.add(as + i, L::LDA, bs + i * L::LDB, L::LDB);
    __syncthreads();
  }
  tile.store(c, n);
}

#define LDMATRIX(modifier, r, p)                                                              \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])                               \
               : "r"(shared_address(p))                                                       \
               : "memory")

__device__ __forceinline__ void mma(float* d, const unsigned* a, const unsigned* b) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

template <class Layout>
struct MmaTile {
  float sum[4][4][4] = {};

  __device__ __forceinline__ void add(const half* as, const half* bs) {
    int row = threadIdx.x % 16, col = threadIdx.x % 32 / 16 * 8;
#pragma unroll
    for (int k0 = 0; k0 < BK; k0 += 16) {
      unsigned fa[4][4], fb[2][4];
      for (int i = 0; i < 4; ++i)
        LDMATRIX("", fa[i], as + Layout::a(warp_row() + i * 16 + row, k0 + col));
      for (int j = 0; j < 2; ++j)
        LDMATRIX(".trans", fb[j], bs + Layout::b(k0 + row, warp_col() + j * 16 + col));
      for (int i = 0; i < 4; ++i)
        for (int j = 0; j < 4; ++j) mma(sum[i][j], fa[i], &fb[j / 2][j % 2 * 2]);
    }
  }
  __device__ __forceinline__ void store(float* c, int n) {
    int lane = threadIdx.x % 32;
    c += (blockIdx.y * BM + warp_row() + lane / 4) * n + blockIdx.x * BN + warp_col();
#pragma unroll
    for (int i = 0; i < 8; ++i)
      for (int j = 0; j < 4; ++j) {
        const float* pair = &sum[i / 2][j][i % 2 * 2];
        *(float2*)(c + i * 8 * n + j * 8 + lane % 4 * 2) = make_float2(pair[0], pair[1]);
      }
  }
};

template <class Layout>
__global__ void __launch_bounds__(THREADS, 2) mma_ldmatrix(OPERANDS) {
  __shared__ __align__(128) half as[BM * Layout::LDA], bs[BK * Layout::LDB];
  MmaTile<Layout> tile;
  for (int k0 = 0; k0 < k; k0 += BK) {
    load_tiles<Layout, false>(as, bs, a, b, n, k, k0);
    __syncthreads();
    tile.add(as, bs);
    __syncthreads();
  }
  tile.store(c, n);
}

constexpr int STAGE_HALVES = BM * BK + BK * BN, STAGE_BYTES = STAGE_HALVES * sizeof(half);

template <int STAGES>
__global__ void __launch_bounds__(THREADS, 2) mma_cp_async_stages(OPERANDS) {
  extern __shared__ __align__(128) half ring[];
  auto stage = [&](int step) { return ring + step % STAGES * STAGE_HALVES; };
  auto fetch = [&](int step) {
    if (step * BK < k)
      load_tiles<Swizzled, true>(stage(step), stage(step) + BM * BK, a, b, n, k, step * BK);
    asm volatile("cp.async.commit_group;" ::: "memory");
  };
  MmaTile<Swizzled> tile;
  for (int step = 0; step < STAGES - 1; ++step) fetch(step);
  for (int step = 0; step < k / BK; ++step) {
    asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
    __syncthreads();
    fetch(step + STAGES - 1);
    tile.add(stage(step), stage(step) + BM * BK);
  }
  tile.store(c, n);
}

int main(int argc, char** argv) {
  const bool check = wants_check(argc, argv);
  const int m = check ? 128 : 2048, n = check ? 256 : 2048, k = check ? 160 : 2048;
  Input<half> left(m * k, 1), right(k * n, 2);
  Family<float> f(check, m * n, 1e-3);
  if (check)
    for (int e = 0; e < m * n; ++e)
      for (int i = 0; i < k; ++i) f.expected[e] += left[e / n * k + i] * right[i * n + e % n];

  const half *a = left.device, *b = right.device;
  const dim3 grid(n / BN, m / BM);
  CUDA_OK(cudaFuncSetAttribute(mma_cp_async_stages<4>,
                               cudaFuncAttributeMaxDynamicSharedMemorySize, 4 * STAGE_BYTES));
  RUN(f, wmma_from_global<<<grid, THREADS>>>(a, b, f.out, n, k));
  RUN(f, wmma_from_shared_pad<0><<<grid, THREADS>>>(a, b, f.out, n, k));
  RUN(f, wmma_from_shared_pad<8><<<grid, THREADS>>>(a, b, f.out, n, k));
  RUN(f, mma_ldmatrix<Linear<0>><<<grid, THREADS>>>(a, b, f.out, n, k));
  RUN(f, mma_ldmatrix<Swizzled><<<grid, THREADS>>>(a, b, f.out, n, k));
  RUN(f, mma_cp_async_stages<2><<<grid, THREADS, 2 * STAGE_BYTES>>>(a, b, f.out, n, k));
  RUN(f, mma_cp_async_stages<4><<<grid, THREADS, 4 * STAGE_BYTES>>>(a, b, f.out, n, k));
  return f.failed;
}
