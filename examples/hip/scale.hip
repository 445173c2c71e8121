// The kernel that the Rust examples launch.
//
//     hipcc --genco examples/hip/scale.hip -o scale.hsaco

#include <hip/hip_runtime.h>

__global__ void twice(float* values) { values[blockIdx.x * blockDim.x + threadIdx.x] *= 2; }
