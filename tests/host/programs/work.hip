// Allocates, copies and spills on HIP's last device. It prints the addresses that it was given.

#include <hip/hip_runtime.h>

#include <thread>
#include <vector>

#include "../../check.h"

namespace demo {

template <int Size>
__global__ void spill(int* out, int index) {
  volatile int table[Size];
  table[index] = index;
  *out = table[*out];
}

}  // namespace demo

int main() {
  constexpr size_t kSize = 12 << 20;
  int devices, *device;
  CHECK(hipGetDeviceCount(&devices));
  CHECK(hipSetDevice(devices - 1));
  CHECK(hipMalloc(&device, kSize));
  std::vector<int> host(1000);
  CHECK(hipMemcpy(device, host.data(), 4000, hipMemcpyHostToDevice));
  printf("%lu %lu\n", reinterpret_cast<size_t>(device), reinterpret_cast<size_t>(host.data()));

  demo::spill<64><<<dim3(2, 3), 64>>>(device, 0);
  CHECK(hipDeviceSynchronize());
  // So much that the runtime lends it for one dispatch.
  demo::spill<16000><<<128, 64>>>(device, 0);
  CHECK(hipDeviceSynchronize());
  CHECK(hipFree(device));

  std::vector<std::thread> threads;
  for (size_t i = 1; i <= 4; ++i) {
    threads.emplace_back([=] {
      CHECK(hipSetDevice(devices - 1));
      for (int round = 0; round < 25; ++round) {
        void* block;
        CHECK(hipMalloc(&block, (20 + i) << 20));
        CHECK(hipFree(block));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}
