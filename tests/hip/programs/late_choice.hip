// Starts HSA, as MPI may, and only then chooses its GPU.

#include <hip/hip_runtime.h>
#include <hsa/hsa.h>

#include <cstdlib>

#include "../../check.h"

extern "C" __global__ void first() {}

int main() {
  CHECK(hsa_init());
  CHECK(setenv("HIP_VISIBLE_DEVICES", "1", 1));
  void* memory;
  CHECK(hipMalloc(&memory, 100 << 20));
  first<<<1, 1>>>();
  CHECK(hipDeviceSynchronize());

  // Too late for HIP: this is a choice for a child.
  CHECK(setenv("HIP_VISIBLE_DEVICES", "0", 1));
  CHECK(hsa_init());
  first<<<1, 1>>>();
  CHECK(hipDeviceSynchronize());
}
