// Allocates through bare HSA on two GPUs, and prints each allocation and free as a trace should
// show it: name, agent, size, and address or handle.

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <hsa/hsa_ext_image.h>

#include <cstdint>
#include <stdexcept>
#include <vector>

#include "../../check.h"

constexpr size_t kMiB = 1 << 20;

template <typename T>
hsa_status_t collect(T item, void* items) {
  static_cast<std::vector<T>*>(items)->push_back(item);
  return HSA_STATUS_SUCCESS;
}

// The processor, then the GPUs.
static std::vector<hsa_agent_t> agents() {
  std::vector<hsa_agent_t> all;
  CHECK(hsa_iterate_agents(collect, &all));
  return all;
}

static hsa_amd_memory_pool_t first_pool(hsa_agent_t agent) {
  std::vector<hsa_amd_memory_pool_t> pools;
  CHECK(hsa_amd_agent_iterate_memory_pools(agent, collect, &pools));
  return pools.at(0);
}

static void tell(const char* what, size_t size, uint64_t key) {
  printf("%s %zu %lu\n", what, size, key);
}

static void tell(const char* what, size_t size, void* address) {
  tell(what, size, reinterpret_cast<uint64_t>(address));
}

static void use_pools_and_regions(const std::vector<hsa_agent_t>& all) {
  void *first, *second, *other, *host;
  CHECK(hsa_amd_memory_pool_allocate(first_pool(all[1]), 3 * kMiB, 0, &first));
  tell("allocate GPU 0", 3 * kMiB, first);
  CHECK(hsa_amd_memory_pool_allocate(first_pool(all[1]), 1001, 0, &second));
  tell("allocate GPU 0", 1001, second);
  CHECK(hsa_amd_memory_pool_allocate(first_pool(all[2]), 5 * kMiB, 0, &other));
  tell("allocate GPU 1", 5 * kMiB, other);

  std::vector<hsa_region_t> of_processor;
  CHECK(hsa_agent_iterate_regions(all[0], collect, &of_processor));
  CHECK(hsa_memory_allocate(of_processor.at(0), 4096, &host));
  tell("allocate CPU", 4096, host);

  void* stale = first;
  EXPECT(hsa_amd_memory_pool_allocate(first_pool(all[1]), size_t{1} << 50, 0, &stale) != 0);
  printf("failed allocate GPU 0 %zu -\n", size_t{1} << 50);
  EXPECT(hsa_amd_memory_pool_free(&stale) != 0);
  printf("failed free - - %lu\n", reinterpret_cast<uint64_t>(&stale));
  CHECK(hsa_memory_free(nullptr));

  CHECK(hsa_amd_memory_pool_free(first));
  tell("free GPU 0", 3 * kMiB, first);
  CHECK(hsa_memory_free(host));
  tell("free CPU", 4096, host);
  CHECK(hsa_memory_free(second));
  tell("free GPU 0", 1001, second);
}

static void use_handles(hsa_agent_t gpu) {
  hsa_amd_vmem_alloc_handle_t handle;
  CHECK(hsa_amd_vmem_handle_create(first_pool(gpu), 2 * kMiB, MEMORY_TYPE_NONE, 0, &handle));
  tell("handle allocate GPU 0", 2 * kMiB, handle.handle);
  CHECK(hsa_amd_vmem_handle_release(handle));
  tell("handle free GPU 0", 2 * kMiB, handle.handle);

  // This one outlives both its references, and goes with its mapping.
  void* address;
  hsa_amd_vmem_alloc_handle_t retained;
  CHECK(hsa_amd_vmem_handle_create(first_pool(gpu), 4 * kMiB, MEMORY_TYPE_NONE, 0, &handle));
  tell("handle allocate GPU 0", 4 * kMiB, handle.handle);
  CHECK(hsa_amd_vmem_address_reserve_align(&address, 4 * kMiB, 0, 0, 0));
  CHECK(hsa_amd_vmem_map(address, 4 * kMiB, 0, handle, 0));
  CHECK(hsa_amd_vmem_retain_alloc_handle(&retained, address));
  CHECK(hsa_amd_vmem_handle_release(retained));
  CHECK(hsa_amd_vmem_handle_release(handle));
  CHECK(hsa_amd_vmem_unmap(address, 4 * kMiB));
  tell("handle free GPU 0", 4 * kMiB, handle.handle);
}

static hsa_status_t call_and_throw(hsa_agent_t, void*) {
  const char* text;
  CHECK(hsa_status_string(HSA_STATUS_SUCCESS, &text));
  throw std::range_error(text);
}

static void make_calls(hsa_agent_t gpu) {
  // The last two of its eight arguments are on the stack.
  hsa_queue_t* queue = nullptr;
  CHECK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr, 0, 0, &queue));
  EXPECT(queue->size == 64);
  CHECK(hsa_queue_destroy(queue));

  hsa_signal_t signal;
  constexpr hsa_signal_value_t kWide = 0x123456789abcdef;
  CHECK(hsa_signal_create(kWide, 0, nullptr, &signal));
  EXPECT(hsa_signal_load_relaxed(signal) == kWide);
  EXPECT(hsa_signal_wait_relaxed(signal, HSA_SIGNAL_CONDITION_NE, 0, -1, HSA_WAIT_STATE_ACTIVE) ==
         kWide);
  CHECK(hsa_signal_destroy(signal));
  EXPECT(hsa_signal_create(0, 0, nullptr, nullptr) == HSA_STATUS_ERROR_INVALID_ARGUMENT);
  EXPECT(hsa_ext_sampler_create(gpu, nullptr, nullptr) != 0);

  try {
    hsa_iterate_agents(call_and_throw, nullptr);
    EXPECT(false);
  } catch (const std::range_error&) {
  }
}

int main() {
  CHECK(hsa_init());
  const std::vector<hsa_agent_t> all = agents();
  use_pools_and_regions(all);
  use_handles(all[1]);
  make_calls(all[1]);
  CHECK(hsa_shut_down());

  CHECK(hsa_init());
  void* again;
  CHECK(hsa_amd_memory_pool_allocate(first_pool(agents()[2]), 7 * kMiB, 0, &again));
  tell("allocate GPU 1", 7 * kMiB, again);
}
