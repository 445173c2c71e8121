// Three seconds of steps, ten a second: a few launches, then a wait.

#include <hip/hip_runtime.h>

#include <chrono>
#include <thread>

#include "../../check.h"

extern "C" __global__ void step() {}

int main() {
  hipStream_t stream;
  CHECK(hipStreamCreate(&stream));
  for (int round = 0; round < 30; ++round) {
    for (int n = 1; n <= 10; ++n) step<<<n * 100, 64, 0, stream>>>();
    CHECK(hipStreamSynchronize(stream));
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
}
