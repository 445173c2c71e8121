// What Python and Kokkos launch their kernels through.

#include <hip/hip_runtime.h>

#include "../../check.h"

#define EXPORT extern "C" __attribute__((disable_tail_calls))

extern "C" __global__ void kernel() {}

EXPORT void launch(int blocks) { kernel<<<blocks, 64>>>(); }

EXPORT void wait_for_gpu() { CHECK(hipDeviceSynchronize()); }

EXPORT void call_back(void (*function)()) { function(); }
