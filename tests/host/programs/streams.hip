// Launches one kernel on each of 300 streams.

#include <hip/hip_runtime.h>

#include "../../check.h"

__global__ void tick() {}

int main() {
  hipStream_t streams[300];
  for (hipStream_t& stream : streams) {
    CHECK(hipStreamCreate(&stream));
    tick<<<1, 64, 0, stream>>>();
  }
  CHECK(hipDeviceSynchronize());
}
