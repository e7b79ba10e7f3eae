// Plumbing for the families: seeded inputs, one launch of each member, and the `check` mode.
#pragma once
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#define CUDA_OK(call) require_success((call), #call)
#define RUN(family, ...) (family).run(#__VA_ARGS__, [&] { __VA_ARGS__; })

inline void require_success(cudaError_t error, const char* what) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "%s: %s\n", what, cudaGetErrorString(error));
  std::exit(2);
}

inline bool wants_check(int argc, char** argv) {
  if (argc == 1) return false;
  if (argc == 2 && std::strcmp(argv[1], "check") == 0) return true;
  std::fprintf(stderr, "usage: %s [check]\n", argv[0]);
  std::exit(2);
}

// Values are drawn from 4096 even steps of [low, high), converted once so that halves fill fast.
template <class T>
struct Input {
  std::vector<T> host;
  T* device = nullptr;

  Input(size_t count, uint64_t seed, float low = -1, float high = 1) : host(count) {
    std::vector<T> levels(4096);
    for (int i = 0; i < 4096; ++i) levels[i] = T(low + (high - low) * i / 4096);
    uint64_t state = seed * 0x9e3779b97f4a7c15ull;
    for (T& value : host) {
      state = state * 6364136223846793005ull + 1442695040888963407ull;
      value = levels[state >> 52];
    }
    CUDA_OK(cudaMalloc(&device, count * sizeof(T)));
    CUDA_OK(cudaMemcpy(device, host.data(), count * sizeof(T), cudaMemcpyHostToDevice));
  }
  Input(const Input&) = delete;
  ~Input() { cudaFree(device); }
  double operator[](size_t i) const { return float(host[i]); }
};

// Owns the output, which is zeroed before each member. In check mode, fill `expected` first.
template <class T>
struct Family {
  bool check;
  size_t count;
  double tolerance;
  bool partial_sums = false;  // Compare the sum of the output with expected[0].
  bool failed = false;
  std::vector<double> expected;
  T* out = nullptr;

  Family(bool check, size_t count, double tolerance)
      : check(check), count(count), tolerance(tolerance), expected(check ? count : 0) {
    CUDA_OK(cudaMalloc(&out, count * sizeof(T)));
  }
  Family(const Family&) = delete;
  ~Family() { cudaFree(out); }

  template <class Launch>
  void run(const std::string& text, Launch launch) {
    const std::string name = text.substr(0, text.find("<<<"));
    CUDA_OK(cudaMemset(out, 0, count * sizeof(T)));
    launch();
    require_success(cudaGetLastError(), name.c_str());
    require_success(cudaDeviceSynchronize(), name.c_str());
    if (check) compare(name.c_str());
  }

  void compare(const char* name) {
    std::vector<T> raw(count);
    CUDA_OK(cudaMemcpy(raw.data(), out, count * sizeof(T), cudaMemcpyDeviceToHost));
    std::vector<double> got(partial_sums ? 1 : count);
    for (size_t i = 0; i < count; ++i) got[partial_sums ? 0 : i] += float(raw[i]);
    for (size_t i = 0; i < got.size(); ++i) {
      if (std::fabs(got[i] - expected[i]) <= tolerance * (1 + std::fabs(expected[i]))) continue;
      std::printf("%-44s MISMATCH at %zu: %g, expected %g\n", name, i, got[i], expected[i]);
      failed = true;
      return;
    }
    std::printf("%-44s ok\n", name);
  }
};

__device__ inline float warp_sum(float value) {
  for (int step = 16; step > 0; step /= 2) value += __shfl_xor_sync(0xffffffff, value, step);
  return value;
}
