// Launches COUNT kernels, then exits with STATUS.
//
//     launches [COUNT [STATUS]]

#include <hip/hip_runtime.h>

#include <cstdlib>

extern "C" __global__ void step() {}

int main(int argc, char** argv) {
  const int count = argc > 1 ? std::atoi(argv[1]) : 3;
  for (int launch = 0; launch < count; ++launch) step<<<1, 1>>>();
  if (hipDeviceSynchronize() != hipSuccess) return EXIT_FAILURE;
  return argc > 2 ? std::atoi(argv[2]) : EXIT_SUCCESS;
}
