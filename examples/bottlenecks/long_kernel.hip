// Two streams work side by side, and each step waits for both. One long kernel decides how long
// that takes, so making the many short ones faster would gain nothing.

#include "common.h"

__global__ void attention(int milliseconds) { gpu_work(milliseconds); }
__global__ void embed(int milliseconds) { gpu_work(milliseconds); }

int main() {
  hipStream_t first, second;
  CHECK(hipStreamCreate(&first));
  CHECK(hipStreamCreate(&second));
  for (int step = 0; step < 4; ++step) {
    const Range range("step");
    launch(attention, 150, first);
    for (int part = 0; part < 8; ++part) launch(embed, 5, second);
    CHECK(hipDeviceSynchronize());
  }
  CHECK(hipStreamDestroy(first));
  CHECK(hipStreamDestroy(second));
}
