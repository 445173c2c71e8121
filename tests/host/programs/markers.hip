// Uses every roctx call, and prints what they return.

#include <dlfcn.h>
#include <hip/hip_runtime.h>
#include <hsa/hsa.h>
#include <roctracer/roctx.h>

#include <thread>

#include "../../check.h"

__global__ void before() {}
__global__ void first() {}
__global__ void second() {}
__global__ void after() {}

// libroctx64 lacks the naming calls, so the program looks for them.
template <typename... Arguments>
void name(const char* function, Arguments... arguments) {
  if (void* address = dlsym(RTLD_DEFAULT, function)) {
    CHECK(reinterpret_cast<int (*)(Arguments...)>(address)(arguments...));
  }
}

hsa_status_t keep_last(hsa_agent_t agent, void* last) {
  *static_cast<hsa_agent_t*>(last) = agent;
  return HSA_STATUS_SUCCESS;
}

int main() {
  printf("unmatched %d\n", roctxRangePop());
  printf("push %d\n", roctxRangePushA("before the runtime"));
  name("roctxNameHipDevice", "trainer", 0);
  name("roctxNameHipDevice", "absent", 9);
  name("roctxNameOsThread", "conductor");
  hipStream_t stream;
  CHECK(hipStreamCreate(&stream));
  name("roctxNameHipStream", "uploads", stream);
  hsa_agent_t last;
  CHECK(hsa_iterate_agents(keep_last, &last));
  name("roctxNameHsaAgent", "spare", &last);
  before<<<1, 64, 0, stream>>>();
  printf("pop %d\n", roctxRangePop());

  printf("push %d\n", roctxRangePushA("outer"));
  first<<<1, 64, 0, stream>>>();
  printf("push %d\n", roctxRangePushA("inner \"é\" \xff"));
  roctxMarkA("mark");
  std::thread([] { printf("unmatched %d\n", roctxRangePop()); }).join();
  second<<<1, 64, 0, stream>>>();
  printf("pop %d\n", roctxRangePop());
  printf("pop %d\n", roctxRangePop());

  const roctx_range_id_t id = roctxRangeStartA("handed over");
  printf("id %lu\n", id);
  roctxRangeStop(id + 100);
  after<<<1, 64, 0, stream>>>();
  std::thread([id] { roctxRangeStop(id); }).join();
  roctxRangeStop(id);
  CHECK(hipDeviceSynchronize());

  // A GPU shows only once something happens on it.
  void* block;
  if (hipSetDevice(1) == hipSuccess) CHECK(hipMalloc(&block, 1 << 24));
}
