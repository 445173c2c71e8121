// Launches, copies and graph replays whose size says which call made them.
//
// The Nth hipLaunchKernel has N workgroups, and the Nth hipMemcpyAsync moves N MiB. The graph forks
// and joins over two streams; its launches are the last ones, made while capturing.

#include <hip/hip_runtime.h>

#include "../../check.h"

constexpr int kStreams = 4, kLaunches = 400, kCopies = 16, kGraphNodes = 64, kReplays = 8;

extern "C" __global__ void direct() {}
extern "C" __global__ void replayed() {}

int main() {
  hipStream_t streams[kStreams];
  for (hipStream_t& stream : streams) CHECK(hipStreamCreate(&stream));
  char *host, *device;
  CHECK(hipHostMalloc(&host, kCopies << 20));
  CHECK(hipMalloc(&device, kCopies << 20));

  for (int n = 1; n <= kLaunches; ++n) direct<<<n, 64, 0, streams[n % kStreams]>>>();
  for (size_t n = 1; n <= kCopies; ++n) {
    hipStream_t stream = streams[n % kStreams];
    CHECK(n % 2 ? hipMemcpyAsync(device, host, n << 20, hipMemcpyHostToDevice, stream)
                : hipMemcpyAsync(host, device, n << 20, hipMemcpyDeviceToHost, stream));
  }
  CHECK(hipDeviceSynchronize());

  hipEvent_t fork, join;
  CHECK(hipEventCreate(&fork));
  CHECK(hipEventCreate(&join));
  CHECK(hipStreamBeginCapture(streams[0], hipStreamCaptureModeGlobal));
  replayed<<<1, 64, 0, streams[0]>>>();
  CHECK(hipEventRecord(fork, streams[0]));
  CHECK(hipStreamWaitEvent(streams[1], fork, 0));
  for (int n = 2; n < kGraphNodes; ++n) replayed<<<n, 64, 0, streams[n % 2]>>>();
  CHECK(hipEventRecord(join, streams[1]));
  CHECK(hipStreamWaitEvent(streams[0], join, 0));
  replayed<<<kGraphNodes, 64, 0, streams[0]>>>();
  hipGraph_t graph;
  CHECK(hipStreamEndCapture(streams[0], &graph));
  hipGraphExec_t executable;
  CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  for (int replay = 0; replay < kReplays; ++replay) {
    CHECK(hipGraphLaunch(executable, streams[0]));
    CHECK(hipStreamSynchronize(streams[0]));
  }
  std::puts("done");
  return 7;
}
