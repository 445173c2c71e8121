// Two threads launch more than a queue holds, while a host function keeps the first launches back.

#include <hip/hip_runtime.h>

#include <atomic>
#include <thread>

#include "../../check.h"

extern "C" __global__ void one() {}
extern "C" __global__ void two() {}

namespace {

constexpr int kLaunches = 300;
std::atomic<int> launched;

void hold_back(void*) {
  while (launched < 80) std::this_thread::yield();
}

}  // namespace

int main() {
  hipStream_t first, second;
  CHECK(hipStreamCreate(&first));
  CHECK(hipStreamCreate(&second));
  CHECK(hipLaunchHostFunc(first, hold_back, nullptr));
  std::thread other([&] {
    for (int index = 0; index < kLaunches; index++, launched++) two<<<1, 1, 0, second>>>();
  });
  for (int index = 0; index < kLaunches; index++, launched++) one<<<1, 1, 0, first>>>();
  other.join();
  CHECK(hipDeviceSynchronize());
}
