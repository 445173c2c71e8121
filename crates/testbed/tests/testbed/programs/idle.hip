// The kernel that dispatch.c runs.

#include <hip/hip_runtime.h>

extern "C" __global__ void idle() {}
