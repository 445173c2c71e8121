// Threads that copy on one stream until stdin ends. So one is always inside a copy that waits its
// turn.
#include <hip/hip_runtime.h>
#include <sys/prctl.h>

#include <atomic>
#include <thread>
#include <vector>

#include "../../check.h"

__global__ void slow() {}

int main() {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  hipStream_t stream;
  void* memory;
  CHECK(hipStreamCreate(&stream));
  CHECK(hipMalloc(&memory, 64));
  std::atomic<bool> is_over(false);
  std::atomic<int> copies(0);
  std::vector<std::thread> threads;
  for (int count = 0; count < 4; ++count)
    threads.emplace_back([&] {
      for (char bytes[64]; !is_over; ++copies) {
        slow<<<1, 1, 0, stream>>>();
        CHECK(hipMemcpyAsync(bytes, memory, 64, hipMemcpyDeviceToHost, stream));
      }
    });
  while (copies < 8) usleep(1000);
  puts("ready");
  fflush(stdout);
  while (getchar() != EOF) continue;
  is_over = true;
  for (std::thread& thread : threads) thread.join();
  puts("done");
}
