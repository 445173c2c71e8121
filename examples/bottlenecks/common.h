// What the programs with planted bottlenecks share: work that takes a chosen time.
#pragma once

#include <hip/hip_runtime.h>
#include <roctracer/roctx.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

#define CHECK(call)                                                       \
  do {                                                                    \
    if (const hipError_t status = (call); status != hipSuccess) {         \
      std::fprintf(stderr, "%s: %s\n", #call, hipGetErrorString(status)); \
      std::exit(EXIT_FAILURE);                                            \
    }                                                                     \
  } while (false)

// A marker range that lasts as long as the object.
struct Range {
  explicit Range(const char* name) { roctxRangePush(name); }
  ~Range() { roctxRangePop(); }
};

// Stands for work on the host.
inline void host_work(const char* name, int milliseconds) {
  const Range range(name);
  std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
}

// Stands for the body of a kernel. On hardware, one work-item watches the 100 MHz clock.
__device__ inline void gpu_work(int milliseconds) {
  if (blockIdx.x != 0 || threadIdx.x != 0) return;
  const long long end = wall_clock64() + milliseconds * 100'000LL;
  while (wall_clock64() < end) {
  }
}

// The virtual GPU runs no instructions and takes a nanosecond for each work-item, so the size of
// the grid says the same as the argument.
inline void launch(void (*kernel)(int), int milliseconds, hipStream_t stream = nullptr) {
  kernel<<<milliseconds * 1000, 1000, 0, stream>>>(milliseconds);
  CHECK(hipGetLastError());
}
