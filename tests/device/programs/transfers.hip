// Copies and fills of every kind, each with a size of its own, and then a timed kernel.

#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>

#include "../../check.h"

extern "C" __global__ void spill(float* values, int index) {
  __shared__ float tile[100];
  volatile float own[50];
  own[index] = tile[index] = values[0];
  __syncthreads();
  values[1] = own[threadIdx.x % 50] + tile[threadIdx.x % 100];
}

int main() {
  constexpr size_t kBytes = 1 << 20;
  char *device, *other, *pinned;
  char* pageable = static_cast<char*>(std::calloc(kBytes, 1));
  hipStream_t stream;
  CHECK(hipMalloc(&device, kBytes));
  CHECK(hipMalloc(&other, kBytes));
  CHECK(hipHostMalloc(&pinned, kBytes));
  CHECK(hipStreamCreate(&stream));

  CHECK(hipMemcpy(device, pageable, 100001, hipMemcpyHostToDevice));
  CHECK(hipMemcpy(pageable, device, 100002, hipMemcpyDeviceToHost));
  CHECK(hipMemcpy(device, pinned, 100003, hipMemcpyHostToDevice));
  CHECK(hipMemcpy(pinned, device, 100004, hipMemcpyDeviceToHost));
  CHECK(hipMemcpyAsync(device, pinned, 100005, hipMemcpyDefault, stream));
  CHECK(hipMemcpyAsync(pinned, device, 100006, hipMemcpyDefault, stream));
  CHECK(hipMemcpyAsync(other, device, 100007, hipMemcpyDeviceToDevice, stream));
  CHECK(hipMemsetAsync(device, 1, 100008, stream));
  CHECK(hipMemsetD32Async(device, 1, 25003, stream));
  CHECK(hipMemcpy2DAsync(device, 1024, pinned, 1024, 512, 20, hipMemcpyHostToDevice, stream));
  CHECK(hipMemcpy2DAsync(pinned, 1024, device, 1024, 512, 30, hipMemcpyDeviceToHost, stream));
  CHECK(hipMemcpyHtoDAsync(device, pinned, 100013, stream));
  CHECK(hipStreamSynchronize(stream));

  hipGraph_t graph;
  hipGraphExec_t runnable;
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  CHECK(hipMemcpyAsync(device, pinned, 100021, hipMemcpyHostToDevice, stream));
  CHECK(hipMemsetAsync(device, 1, 100022, stream));
  CHECK(hipMemcpyAsync(other, device, 100023, hipMemcpyDeviceToDevice, stream));
  CHECK(hipMemcpyAsync(pinned, device, 100024, hipMemcpyDeviceToHost, stream));
  CHECK(hipStreamEndCapture(stream, &graph));
  CHECK(hipGraphInstantiate(&runnable, graph, nullptr, nullptr, 0));
  CHECK(hipGraphLaunch(runnable, stream));
  CHECK(hipStreamSynchronize(stream));

  hipEvent_t before, after;
  float milliseconds = 0;
  CHECK(hipEventCreate(&before));
  CHECK(hipEventCreate(&after));
  CHECK(hipEventRecord(before, stream));
  spill<<<dim3(1000, 20), 256, 64, stream>>>(reinterpret_cast<float*>(device), 3);
  CHECK(hipEventRecord(after, stream));
  CHECK(hipEventSynchronize(after));
  CHECK(hipEventElapsedTime(&milliseconds, before, after));
  std::printf("%.0f\n", milliseconds * 1e6);
  std::free(pageable);
}
