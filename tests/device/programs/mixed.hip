// Kernels of different lengths from several threads, a graph, copies, and a kernel that spills.

#include <hip/hip_runtime.h>

#include <thread>
#include <vector>

#include "../../check.h"

extern "C" __global__ void launched() {}
extern "C" __global__ void replayed() {}
extern "C" __global__ void spill(int* out, int index) {
  volatile int table[64];
  table[index] = index;
  *out = table[*out];
}

int main() {
  constexpr size_t BYTES = 4 << 20;
  int *host, *device;
  CHECK(hipHostMalloc(&host, BYTES, 0));
  CHECK(hipMalloc(&device, BYTES));
  CHECK(hipMemcpy(device, host, BYTES, hipMemcpyHostToDevice));
  spill<<<1, 64>>>(device, 0);
  CHECK(hipMemcpy(device, host, BYTES, hipMemcpyHostToDevice));

  hipStream_t stream;
  hipGraph_t graph;
  hipGraphExec_t exec;
  CHECK(hipStreamCreate(&stream));
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  for (int i = 1; i <= 5; i++) replayed<<<100 * i, 64, 0, stream>>>();
  CHECK(hipStreamEndCapture(stream, &graph));
  CHECK(hipGraphInstantiate(&exec, graph, nullptr, nullptr, 0));

  std::vector<std::thread> threads;
  for (int thread = 0; thread < 2; thread++) {
    threads.emplace_back([=] {
      for (int i = 1; i <= 50; i++) {
        launched<<<10 * i, 64, 0, stream>>>();
        if (i % 10 == 0) CHECK(hipGraphLaunch(exec, stream));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(hipDeviceSynchronize());
}
