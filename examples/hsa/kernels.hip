// The kernels that scale.cpp loads. Build them into a bare code object:
//
//     hipcc --offload-device-only --no-gpu-bundle-output kernels.hip -o kernels.hsaco

#include <hip/hip_runtime.h>

// A bare dispatch fills in no hidden arguments, so these kernels do not read `blockDim`.
constexpr unsigned kWorkgroup = 256;

extern "C" __global__ void scale(float* values) {
  values[blockIdx.x * kWorkgroup + threadIdx.x] *= 2;
}

extern "C" __global__ void reverse_tiles(float* values) {
  __shared__ float tile[kWorkgroup];
  float* own = values + blockIdx.x * kWorkgroup;
  tile[threadIdx.x] = own[threadIdx.x];
  __syncthreads();
  own[threadIdx.x] = tile[kWorkgroup - 1 - threadIdx.x];
}
