// Queues a host function and a callback, each on a stream of its own, and waits for them.

#include <hip/hip_runtime.h>

#include "../../check.h"

int main() {
  hipStream_t first, second;
  CHECK(hipStreamCreate(&first));
  CHECK(hipStreamCreate(&second));
  CHECK(hipLaunchHostFunc(first, [](void*) {}, nullptr));
  CHECK(hipStreamAddCallback(second, [](hipStream_t, hipError_t, void*) {}, nullptr, 0));
  CHECK(hipStreamSynchronize(first));
  CHECK(hipDeviceSynchronize());
}
