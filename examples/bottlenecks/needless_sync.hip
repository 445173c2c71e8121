// Each step waits for the GPU, though nothing on the host needs the result. So the host loads the
// next batch while the GPU stands still.
//
//     needless_sync [--fixed]

#include <cstring>

#include "common.h"

__global__ void forward(int milliseconds) { gpu_work(milliseconds); }
__global__ void backward(int milliseconds) { gpu_work(milliseconds); }

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && std::strcmp(argv[1], "--fixed") == 0;
  for (int step = 0; step < 10; ++step) {
    const Range range("step");
    host_work("load_batch", 30);
    launch(forward, 15);
    launch(backward, 25);
    if (!fixed) CHECK(hipStreamSynchronize(nullptr));
  }
  CHECK(hipDeviceSynchronize());
}
