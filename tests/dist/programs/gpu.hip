// A library that uses the GPU for a program in C or Python.
#include <hip/hip_runtime.h>

#include "../../check.h"

__global__ void step() {}

extern "C" void launch(int blocks) { step<<<blocks, 64>>>(); }

extern "C" void synchronize() { CHECK(hipDeviceSynchronize()); }
