// Stands in for HIP after 7.2: sends its new kinds of record to the tracer's callback.

#include <dlfcn.h>
#include <hip/hip_runtime.h>

#include <cstring>

#include "../../check.h"

struct Record {
  uint32_t domain, kind, op;
  uint64_t correlation, begin, end;
  int device;
  uint64_t queue, bytes;
};

using Callback = int (*)(uint32_t domain, uint32_t op, void* data);

// HIP has no getter for the callback. Its setter begins by loading the variable's address.
static Callback tracer_callback() {
  auto code = static_cast<const unsigned char*>(dlsym(RTLD_DEFAULT, "hipRegisterTracerCallback"));
  const unsigned char LEA_RAX[] = {0x48, 0x8d, 0x05};
  auto load = static_cast<const char*>(memmem(code, 32, LEA_RAX, sizeof LEA_RAX));
  EXPECT(load != nullptr);
  int32_t distance;
  memcpy(&distance, load + 3, sizeof distance);
  return *reinterpret_cast<const Callback*>(load + 7 + distance);
}

static uint64_t now() {
  timespec time;
  clock_gettime(CLOCK_BOOTTIME, &time);
  return time.tv_sec * 1000000000ull + time.tv_nsec;
}

int main() {
  CHECK(hipDeviceSynchronize());
  constexpr uint32_t DEVICE_WORK = 2, DISPATCH = 0, COPY = 1;
  auto send = [](uint32_t op, uint32_t kind, uint64_t bytes, bool has_end) {
    Record record = {DEVICE_WORK, kind, op, 0, now(), 0, 1, 0, bytes};
    usleep(100);
    if (has_end) record.end = now();
    tracer_callback()(DEVICE_WORK, op, &record);
  };
  for (uint32_t kind : {0x4501, 0x4502, 0x4503}) send(DISPATCH, kind, 0, true);
  send(COPY, 0x4504, 4096, true);
  send(DISPATCH, 0x11f0, 0, false);
}
