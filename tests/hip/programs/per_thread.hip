// Compiled with -fgpu-default-stream=per-thread. Two threads each work on their own default stream.

#include <hip/hip_runtime.h>

#include <thread>

#include "../../check.h"

extern "C" __global__ void left() {}
extern "C" __global__ void right() {}

static void work(void (*kernel)()) {
  constexpr size_t SIDE = 64;
  char *device, host[SIDE * SIDE];
  CHECK(hipMalloc(&device, sizeof host));
  for (int i = 0; i < 3; i++) kernel<<<10, 1000>>>();
  // Of all these functions, this has the most arguments on the stack.
  CHECK(hipMemset3DAsync({device, SIDE, SIDE, SIDE}, 7, {SIDE, SIDE, 1}, nullptr));
  CHECK(hipMemcpyAsync(host, device, sizeof host, hipMemcpyDeviceToHost, nullptr));
  CHECK(hipStreamSynchronize(nullptr));
  EXPECT(host[0] == 7 && host[sizeof host - 1] == 7);
}

int main() {
  std::thread other(work, left);
  work(right);
  other.join();
}
