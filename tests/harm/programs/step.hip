// The kernel that loader.c launches from a module.

#include <hip/hip_runtime.h>

extern "C" __global__ void step() {}
