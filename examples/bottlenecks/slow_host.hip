// The host takes four times as long to load a batch as the GPU takes to train on it.

#include "common.h"

__global__ void train(int milliseconds) { gpu_work(milliseconds); }

int main() {
  for (int step = 0; step < 10; ++step) {
    const Range range("step");
    host_work("load_batch", 40);
    launch(train, 10);
  }
  CHECK(hipDeviceSynchronize());
}
