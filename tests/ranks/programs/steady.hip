// `steady MILLISECONDS [FROM TO]`: steps of five kernels on the last GPU.
// Halfway, it renames a file.
#include <hip/hip_runtime.h>

#include <chrono>
#include <cstdlib>

#include "../../check.h"

__global__ void compute() {}

static void work(std::chrono::milliseconds time) {
  const auto end = std::chrono::steady_clock::now() + time;
  while (std::chrono::steady_clock::now() < end) {
    for (int kernel = 0; kernel < 5; ++kernel) compute<<<1000, 1000>>>();
    CHECK(hipDeviceSynchronize());
  }
}

int main(int count, char** words) {
  int gpus;
  CHECK(hipGetDeviceCount(&gpus));
  CHECK(hipSetDevice(gpus - 1));
  const std::chrono::milliseconds half(atoi(words[1]) / 2);
  work(half);
  if (count == 4) CHECK(rename(words[2], words[3]));
  work(half);
}
