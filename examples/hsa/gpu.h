// The least that a program needs to run kernels on HSA, without HIP.

#pragma once

#include <fcntl.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(call) check(call, #call)

inline void check(hsa_status_t status, const char* call) {
  if (status != HSA_STATUS_SUCCESS) {
    fprintf(stderr, "%s failed with status %#x\n", call, status);
    exit(1);
  }
}

// A processor, and the memory that belongs to it.
struct Agent {
  hsa_agent_t handle{};
  hsa_amd_memory_pool_t pool{};
};

// The first agent of a type. A CPU's pool is the one that may hold kernel arguments.
inline Agent find_agent(hsa_device_type_t type) {
  struct Search {
    hsa_device_type_t type;
    Agent found;
  } search{type, {}};
  const auto try_agent = [](hsa_agent_t agent, void* data) {
    auto* search = static_cast<Search*>(data);
    hsa_device_type_t type;
    CHECK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
    if (type == search->type && search->found.handle.handle == 0) search->found.handle = agent;
    return HSA_STATUS_SUCCESS;
  };
  const auto try_pool = [](hsa_amd_memory_pool_t pool, void* data) {
    auto* search = static_cast<Search*>(data);
    uint32_t flags = 0;
    hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, &flags);
    const uint32_t wanted = search->type == HSA_DEVICE_TYPE_CPU
                                ? HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT
                                : HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED;
    if ((flags & wanted) != 0 && search->found.pool.handle == 0) search->found.pool = pool;
    return HSA_STATUS_SUCCESS;
  };
  CHECK(hsa_iterate_agents(try_agent, &search));
  CHECK(hsa_amd_agent_iterate_memory_pools(search.found.handle, try_pool, &search));
  return search.found;
}

// Memory of `owner` that `gpu` can reach.
inline void* allocate(const Agent& owner, const Agent& gpu, size_t bytes) {
  void* memory = nullptr;
  CHECK(hsa_amd_memory_pool_allocate(owner.pool, bytes, 0, &memory));
  CHECK(hsa_amd_agents_allow_access(1, &gpu.handle, nullptr, memory));
  return memory;
}

inline hsa_executable_t load(const Agent& gpu, const char* path) {
  hsa_code_object_reader_t reader;
  hsa_executable_t executable;
  const int file = open(path, O_RDONLY);
  CHECK(hsa_code_object_reader_create_from_file(file, &reader));
  CHECK(hsa_executable_create_alt(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT,
                                  nullptr, &executable));
  CHECK(hsa_executable_load_agent_code_object(executable, gpu.handle, reader, nullptr, nullptr));
  CHECK(hsa_executable_freeze(executable, nullptr));
  CHECK(hsa_code_object_reader_destroy(reader));
  close(file);
  return executable;
}

// A header for a packet that starts once all earlier ones of its queue have ended.
constexpr uint16_t header_of(hsa_packet_type_t type) {
  return type | 1 << HSA_PACKET_HEADER_BARRIER |
         HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE |
         HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;
}

// A packet that runs the kernel with this symbol, such as "scale.kd", over `items` work-items.
inline hsa_kernel_dispatch_packet_t dispatch_of(hsa_executable_t executable, const Agent& gpu,
                                                const char* name, uint32_t items) {
  hsa_executable_symbol_t symbol;
  CHECK(hsa_executable_get_symbol_by_name(executable, name, &gpu.handle, &symbol));
  hsa_kernel_dispatch_packet_t packet{};
  const auto read = [&](hsa_executable_symbol_info_t attribute, void* value) {
    CHECK(hsa_executable_symbol_get_info(symbol, attribute, value));
  };
  read(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &packet.kernel_object);
  read(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE, &packet.group_segment_size);
  read(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE, &packet.private_segment_size);
  packet.header = header_of(HSA_PACKET_TYPE_KERNEL_DISPATCH);
  packet.setup = 1 << HSA_KERNEL_DISPATCH_PACKET_SETUP_DIMENSIONS;
  packet.workgroup_size_x = 256;
  packet.grid_size_x = items;
  packet.workgroup_size_y = packet.workgroup_size_z = 1;
  packet.grid_size_y = packet.grid_size_z = 1;
  return packet;
}

// A packet that waits until `dependency` is 0, and then counts `done` down. Either may be null.
inline hsa_barrier_and_packet_t barrier_of(hsa_signal_t dependency, hsa_signal_t done) {
  hsa_barrier_and_packet_t packet{};
  packet.header = header_of(HSA_PACKET_TYPE_BARRIER_AND);
  packet.dep_signal[0] = dependency;
  packet.completion_signal = done;
  return packet;
}

inline hsa_queue_t* new_queue(const Agent& gpu, uint32_t packets) {
  hsa_queue_t* queue = nullptr;
  CHECK(hsa_queue_create(gpu.handle, packets, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr, UINT32_MAX,
                         UINT32_MAX, &queue));
  return queue;
}

template <typename Packet>
void submit(hsa_queue_t* queue, const Packet& packet) {
  const uint64_t index = hsa_queue_add_write_index_screlease(queue, 1);
  while (index - hsa_queue_load_read_index_scacquire(queue) >= queue->size) usleep(10);
  // The first word hands the packet over, so it goes last.
  uint32_t words[16];
  memcpy(words, &packet, sizeof words);
  auto* slot = static_cast<uint32_t*>(queue->base_address) + 16 * (index % queue->size);
  memcpy(slot + 1, words + 1, sizeof words - sizeof words[0]);
  __atomic_store_n(slot, words[0], __ATOMIC_RELEASE);
  hsa_signal_store_screlease(queue->doorbell_signal, static_cast<hsa_signal_value_t>(index));
}

inline hsa_signal_t new_signal(hsa_signal_value_t value) {
  hsa_signal_t signal;
  CHECK(hsa_signal_create(value, 0, nullptr, &signal));
  return signal;
}

inline void wait_for(hsa_signal_t signal, hsa_signal_value_t value = 0) {
  while (hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_LT, value + 1, UINT64_MAX,
                                   HSA_WAIT_STATE_BLOCKED) > value) {
  }
}
