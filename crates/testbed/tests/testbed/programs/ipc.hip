// A child opens its parent's device memory, reads what the parent put there, and answers in it.
#include <hip/hip_runtime.h>
#include <sys/wait.h>

#include "../../../../../tests/check.h"

int main() {
  int channel[2], value = 41, status;
  void* memory;
  hipIpcMemHandle_t handle;
  CHECK(pipe(channel));
  if (fork() == 0) {
    EXPECT(read(channel[0], &handle, sizeof handle) == sizeof handle);
    CHECK(hipIpcOpenMemHandle(&memory, handle, hipIpcMemLazyEnablePeerAccess));
    value = 0;
    CHECK(hipMemcpy(&value, memory, sizeof value, hipMemcpyDeviceToHost));
    ++value;
    CHECK(hipMemcpy(memory, &value, sizeof value, hipMemcpyHostToDevice));
    CHECK(hipIpcCloseMemHandle(memory));
    return 0;
  }
  CHECK(hipMalloc(&memory, 4 << 20));
  CHECK(hipMemcpy(memory, &value, sizeof value, hipMemcpyHostToDevice));
  CHECK(hipIpcGetMemHandle(&handle, memory));
  EXPECT(write(channel[1], &handle, sizeof handle) == sizeof handle);
  EXPECT(wait(&status) > 0 && status == 0);
  CHECK(hipMemcpy(&value, memory, sizeof value, hipMemcpyDeviceToHost));
  printf("%d\n", value);
}
