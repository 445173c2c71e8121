// Allocates and frees across a pause, with no roctx library loaded.

#include <dlfcn.h>
#include <hsa/hsa.h>

#include "../../check.h"

static hsa_status_t first_agent(hsa_agent_t agent, void* out) {
  *(hsa_agent_t*)out = agent;
  return HSA_STATUS_INFO_BREAK;
}

static hsa_status_t first_region(hsa_region_t region, void* out) {
  *(hsa_region_t*)out = region;
  return HSA_STATUS_INFO_BREAK;
}

int main(void) {
  void* global = dlopen(NULL, RTLD_NOW);
  int (*pause)(uint64_t) = dlsym(global, "roctxProfilerPause");
  int (*resume)(uint64_t) = dlsym(global, "roctxProfilerResume");
  int (*push)(const char*) = dlsym(global, "roctxRangePushA");
  int (*pop)(void) = dlsym(global, "roctxRangePop");
  hsa_agent_t processor;
  hsa_region_t region;
  void *hidden, *shown;
  CHECK(hsa_init());
  hsa_iterate_agents(first_agent, &processor);
  hsa_agent_iterate_regions(processor, first_region, &region);

  EXPECT(push("outer") == 0);
  CHECK(pause(0));
  EXPECT(push("hidden") == 1);
  CHECK(hsa_memory_allocate(region, 1000, &hidden));
  CHECK(resume(0));
  EXPECT(pop() == 1);
  CHECK(hsa_memory_allocate(region, 20, &shown));
  CHECK(hsa_memory_free(hidden));
  EXPECT(pop() == 0);
  EXPECT(pop() == -1);
}
