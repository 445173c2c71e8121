// Moves data in each way that the virtual GPU supports, and names every result that is wrong.

#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstring>
#include <vector>

#include "../../../../../tests/check.h"

static int failures;

static void expect(bool holds, const char* what) {
  if (!holds) std::printf("wrong: %s\n", what), ++failures;
}

using Bytes = std::vector<unsigned char>;

static Bytes download(const void* device, size_t size) {
  Bytes host(size);
  CHECK(hipMemcpy(host.data(), device, size, hipMemcpyDeviceToHost));
  return host;
}

// Uses enough private memory that the queue has to ask the runtime for scratch.
__global__ void spill(int* out, int index) {
  volatile int table[1024];
  table[index] = index;
  *out = table[*out];
}

int main() {
  constexpr size_t kPitch = 2048, kSize = kPitch * 1024;
  Bytes model(kSize);
  for (size_t i = 0; i < kSize; ++i) model[i] = i % 251;
  unsigned char *first, *second, *remote;
  CHECK(hipMalloc(&first, kSize));
  CHECK(hipMalloc(&second, kSize));

  CHECK(hipMemcpy(first, model.data(), kSize, hipMemcpyHostToDevice));
  CHECK(hipMemcpy(second, first, kSize, hipMemcpyDeviceToDevice));
  expect(download(second, kSize) == model, "linear copies");

  CHECK(hipMemset(second + 3, 0xab, 100001));
  std::memset(&model[3], 0xab, 100001);
  expect(download(second, kSize) == model, "unaligned fill");

  CHECK(hipMemset2D(second + 64 * kPitch, kPitch, 0xcd, 40, 7));
  for (size_t y = 64; y < 71; ++y) std::memset(&model[y * kPitch], 0xcd, 40);
  expect(download(second, kSize) == model, "rectangular fill");

  for (size_t width : {64, 13}) {
    CHECK(hipMemcpy2D(second + width, kPitch, first, 256, width, 9, hipMemcpyDeviceToDevice));
    for (size_t y = 0; y < 9; ++y)
      for (size_t x = 0; x < width; ++x) model[width + y * kPitch + x] = (y * 256 + x) % 251;
    expect(download(second, kSize) == model, "rectangular copy");
  }

  Bytes rows(128 * 16);
  CHECK(hipMemcpy2D(rows.data(), 128, second, kPitch, 128, 16, hipMemcpyDeviceToHost));
  for (size_t y = 0; y < 16; ++y)
    expect(!std::memcmp(&rows[y * 128], &model[y * kPitch], 128), "rectangular download");

  spill<<<1, 1>>>(reinterpret_cast<int*>(first), 0);
  CHECK(hipDeviceSynchronize());

  CHECK(hipSetDevice(1));
  CHECK(hipMalloc(&remote, kSize));
  CHECK(hipMemcpyPeer(remote, 1, second, 0, kSize));
  CHECK(hipDeviceSynchronize());
  expect(download(remote, kSize) == model, "copy to a peer");
  spill<<<2, 3>>>(reinterpret_cast<int*>(remote), 0);
  CHECK(hipDeviceSynchronize());
  return failures;
}
