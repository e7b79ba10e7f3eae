// Faults that only a whole program shows: faults NAME [mended]. The tests find lines by their remarks.
#include <cassert>
#include <cstdio>
#include <string>

__global__ void fill(int* out, int value) {
  out[threadIdx.x] = value + threadIdx.x;  // the write
}

__global__ void copy(int* out, const int* in, int shift) {
  out[threadIdx.x] = in[threadIdx.x + shift];  // the read
}

__global__ void reverse(int* data, bool mended) {
  __shared__ int tile[64];
  tile[threadIdx.x] = data[threadIdx.x];
  if (mended) __syncthreads();
  data[threadIdx.x] = tile[63 - threadIdx.x];  // the other warp's
}

__global__ void dependent(int* out, const int* in, bool mended) {
  if (mended) cudaGridDependencySynchronize();
  int value = in[threadIdx.x];  // too early
  cudaGridDependencySynchronize();
  out[threadIdx.x] = value;
}

// Only `in` comes from the kernel before.
__global__ void constant(int* out, const int* in, const int* weights, bool mended) {
  cudaGridDependencySynchronize();
  out[threadIdx.x] = __ldg(weights);
  if (!mended) out[threadIdx.x] += __ldg(in + threadIdx.x);  // may move up
}

__global__ void insist(bool mended) {
  assert(mended);  // the assertion
}

__global__ void spin(volatile int* flag) {
  for (int turn = 0; !*flag; ++turn) flag[1] = turn;
}

int main(int count, char** words) {
  const std::string fault = words[1];
  const bool mended = count > 2;
  int *a, *b, result[64] = {};
  cudaStream_t one, two;
  cudaEvent_t event;
  cudaMalloc(&a, 256), cudaMalloc(&b, 256), cudaMemset(b, 0, 256), cudaEventCreate(&event);
  cudaStreamCreate(&one), cudaStreamCreate(&two);
  auto order = [&](cudaStream_t before, cudaStream_t after) { cudaEventRecord(event, before), cudaStreamWaitEvent(after, event); };

  if (fault == "graph") cudaStreamBeginCapture(one, cudaStreamCaptureModeGlobal), order(one, two);
  fill<<<1, fault == "unwritten" && !mended ? 32 : 64, 0, one>>>(a, 1);
  if (fault == "barrier") reverse<<<1, 64>>>(a, mended);
  if (fault == "assertion") insist<<<1, 1>>>(mended);
  if (fault == "freed" && !mended) cudaFree(a);
  if (fault == "spin") puts("spinning"), fflush(stdout), spin<<<1, 1>>>(b);
  if (fault == "slices") {
    cudaPitchedPtr cube;
    cudaMemcpy3DParms back{};
    cudaMalloc3D(&cube, make_cudaExtent(16, 4, 5)), cudaMemset3D(cube, 1, make_cudaExtent(16, 4, 4 + mended));
    back.srcPtr = cube, back.srcPos.z = 1, back.dstPtr = make_cudaPitchedPtr(result, 16, 16, 4);
    back.extent = make_cudaExtent(16, 4, 4), back.kind = cudaMemcpyDeviceToHost;
    cudaMemcpy3D(&back), printf("corner: %x\n", result[63]);
  }
  if (fault == "scratch") {  // A graph allocates it at each launch, and a second graph frees it.
    cudaGraph_t graph, last;
    cudaGraphNode_t node;
    cudaGraphExec_t first, second;
    cudaMemAllocNodeParams asked{};
    asked.poolProps.allocType = cudaMemAllocationTypePinned, asked.poolProps.location.type = cudaMemLocationTypeDevice, asked.bytesize = 256;
    cudaGraphCreate(&graph, 0), cudaGraphAddMemAllocNode(&node, graph, nullptr, 0, &asked), cudaGraphInstantiate(&first, graph);
    int* scratch = (int*)asked.dptr;
    cudaGraphCreate(&last, 0), cudaGraphAddMemFreeNode(&node, last, nullptr, 0, scratch), cudaGraphInstantiate(&second, last);
    for (int turn = 0; turn < 3; ++turn) {
      cudaGraphLaunch(first, one);
      if (mended || turn < 2) fill<<<1, 64, 0, one>>>(scratch, turn);
      copy<<<1, 64 - turn, 0, one>>>(a, scratch, 0);
      turn ? cudaGraphLaunch(second, one) : cudaFreeAsync(scratch, one);
    }
  }
  if (fault == "texture") cudaCreateTextureObject(nullptr, nullptr, nullptr, nullptr);
  if (fault == "streams" || fault == "graph" || fault == "copy") {
    if (mended) order(one, two);
    if (fault == "copy") cudaMemcpyAsync(b, a, 256, cudaMemcpyDeviceToDevice, two);
    else copy<<<1, 64, 0, two>>>(b, a, 0);
  } else if (fault == "dependent" || fault == "hoisted") {
    cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization};
    early.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t configuration{1, 64, 0, one, &early, 1};
    if (fault == "hoisted") configuration.blockDim = 32, cudaLaunchKernelEx(&configuration, constant, b, a, b + 32, mended);
    else cudaLaunchKernelEx(&configuration, dependent, b, a, mended);
  } else if (fault == "repeats") {
    for (int turn = 0; turn < 9; ++turn) fill<<<1, 64>>>(a, 1 + turn / 6), copy<<<1, 64>>>(b, a, 0), cudaMemset(a, 0, 256);
  } else {
    // On a GPU this shift reaches the next allocation.
    copy<<<1, 64>>>(b, fault == "null" ? nullptr : a, fault == "past" && !mended ? 128 : 0);
  }
  if (fault == "graph") {
    cudaGraph_t graph;
    cudaGraphExec_t instance;
    order(two, one), cudaStreamEndCapture(one, &graph), cudaGraphInstantiate(&instance, graph), cudaGraphLaunch(instance, one);
  }
  printf("launched: %d\n", cudaGetLastError());
  printf("copied: %d\n", cudaMemcpy(result, b, 256, cudaMemcpyDeviceToHost));
  printf("last: %d", cudaGetLastError()), printf(" %d", cudaGetLastError()), printf(" %d\n", cudaMalloc(&a, 4));
  printf("result: %d\n", result[63]);
  return fault == "exit" ? 7 : 0;
}
