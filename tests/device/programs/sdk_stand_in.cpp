// Treats packets and copies as rocprofiler-sdk of 2025 does while it traces them.
//
// It takes HSA's table from rocprofiler-register, copies it, and puts its own functions there
// without calling the ones that it replaces. Each kernel and copy gets a new signal, and a barrier
// behind the kernel completes the program's. The times go to the file that SDK_TIMES names.

#define AMD_INTERNAL_BUILD
#include <hsa/hsa.h>
#include <hsa/hsa_api_trace.h>

#include <atomic>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

namespace {

CoreApiTable core;
AmdExtTable amd;
FILE* times;
std::atomic<int> unreported;
bool leaks_queues = true;
std::mutex queues_lock;
std::set<uint64_t>& queue_ids = *new std::set<uint64_t>;

struct Pending {
  hsa_signal_t ours;
  // A kernel's agent, or a copy's original signal.
  uint64_t handle;
};

void require(hsa_status_t status) {
  if (status != HSA_STATUS_SUCCESS) abort();
}

Pending* follow(hsa_signal_value_t value, uint64_t handle, hsa_amd_signal_handler handler) {
  auto pending = new Pending{{}, handle};
  require(amd.hsa_amd_signal_create_fn(value, 0, nullptr, 0, &pending->ours));
  unreported++;
  require(amd.hsa_amd_signal_async_handler_fn(pending->ours, HSA_SIGNAL_CONDITION_EQ, value - 1,
                                              handler, pending));
  return pending;
}

bool report(Pending* pending, const char* kind, uint64_t start, uint64_t end) {
  fprintf(times, "%s %" PRIu64 " %" PRIu64 "\n", kind, start, end);
  fflush(times);
  core.hsa_signal_destroy_fn(pending->ours);
  delete pending;
  unreported--;
  return false;
}

bool kernel_ended(hsa_signal_value_t, void* data) {
  auto pending = static_cast<Pending*>(data);
  hsa_amd_profiling_dispatch_time_t time;
  require(amd.hsa_amd_profiling_get_dispatch_time_fn({pending->handle}, pending->ours, &time));
  return report(pending, "kernel", time.start, time.end);
}

bool copy_ended(hsa_signal_value_t, void* data) {
  auto pending = static_cast<Pending*>(data);
  hsa_amd_profiling_async_copy_time_t time;
  require(amd.hsa_amd_profiling_get_async_copy_time_fn(pending->ours, &time));
  core.hsa_signal_subtract_screlease_fn({pending->handle}, 1);
  return report(pending, "copy", time.start, time.end);
}

void rewrite(const void* packets, uint64_t count, uint64_t, void* agent,
             hsa_amd_queue_intercept_packet_writer writer) {
  std::vector<hsa_kernel_dispatch_packet_t> out;
  for (uint64_t i = 0; i < count; i++) {
    auto packet = static_cast<const hsa_kernel_dispatch_packet_t*>(packets)[i];
    out.push_back(packet);
    if ((packet.header & 0xff) != HSA_PACKET_TYPE_KERNEL_DISPATCH) continue;
    out.back().completion_signal = follow(0, reinterpret_cast<uint64_t>(agent), kernel_ended)->ours;
    if (packet.completion_signal.handle == 0) continue;
    hsa_kernel_dispatch_packet_t barrier = {};
    barrier.header = HSA_PACKET_TYPE_BARRIER_AND | 1 << HSA_PACKET_HEADER_BARRIER;
    barrier.completion_signal = packet.completion_signal;
    out.push_back(barrier);
  }
  writer(out.data(), out.size());
}

hsa_status_t create_queue(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
                          void (*callback)(hsa_status_t, hsa_queue_t*, void*), void* data,
                          uint32_t private_bytes, uint32_t group_bytes, hsa_queue_t** queue) {
  require(amd.hsa_amd_queue_intercept_create_fn(agent, size, type, callback, data, private_bytes,
                                                group_bytes, queue));
  require(amd.hsa_amd_profiling_set_profiler_enabled_fn(*queue, true));
  void* handle = reinterpret_cast<void*>(agent.handle);
  require(amd.hsa_amd_queue_intercept_register_fn(*queue, rewrite, handle));
  std::lock_guard guard(queues_lock);
  queue_ids.insert((*queue)->id);
  return HSA_STATUS_SUCCESS;
}

// The SDK waits for a queue's kernels, and then leaks the queue.
hsa_status_t destroy_queue(hsa_queue_t* queue) {
  while (unreported > 0) std::this_thread::yield();
  return leaks_queues ? HSA_STATUS_SUCCESS : core.hsa_queue_destroy_fn(queue);
}

hsa_signal_t replace(hsa_signal_t original) { return follow(1, original.handle, copy_ended)->ours; }

hsa_status_t copy(void* to, hsa_agent_t to_agent, const void* from, hsa_agent_t from_agent,
                  size_t bytes, uint32_t count, const hsa_signal_t* after, hsa_signal_t signal) {
  return amd.hsa_amd_memory_async_copy_fn(to, to_agent, from, from_agent, bytes, count, after,
                                          replace(signal));
}

hsa_status_t copy_on_engine(void* to, hsa_agent_t to_agent, const void* from,
                            hsa_agent_t from_agent, size_t bytes, uint32_t count,
                            const hsa_signal_t* after, hsa_signal_t signal,
                            hsa_amd_sdma_engine_id_t engine, bool force) {
  return amd.hsa_amd_memory_async_copy_on_engine_fn(to, to_agent, from, from_agent, bytes, count,
                                                    after, replace(signal), engine, force);
}

// The SDK aborts on scratch for a queue that it did not make.
hsa_status_t scratch_wanted(hsa_amd_tool_event_t event) {
  std::lock_guard guard(queues_lock);
  if (!queue_ids.count(event.scratch_alloc_start->queue->id)) abort();
  fputs("scratch 0 0\n", times);
  return HSA_STATUS_SUCCESS;
}

}  // namespace

extern "C" int rocprofiler_set_api_table(const char* name, uint64_t, uint64_t, void** tables,
                                         uint64_t) {
  if (strcmp(name, "hsa") != 0) return 0;
  setenv("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "0", 0);
  // Without the variable it is like an SDK whose clients have declined.
  const char* path = getenv("SDK_TIMES");
  if (!path) return 0;
  times = fopen(path, "w");
  auto root = static_cast<HsaApiTable*>(tables[0]);
  core = *root->core_;
  amd = *root->amd_ext_;
  require(amd.hsa_amd_profiling_async_copy_enable_fn(true));
  root->core_->hsa_queue_create_fn = create_queue;
  root->core_->hsa_queue_destroy_fn = destroy_queue;
  root->amd_ext_->hsa_amd_memory_async_copy_fn = copy;
  root->amd_ext_->hsa_amd_memory_async_copy_on_engine_fn = copy_on_engine;
  root->tools_->hsa_amd_tool_scratch_event_alloc_start_fn = scratch_wanted;
  return 0;
}

// For runtimes without rocprofiler-register.
extern "C" bool OnLoad(void* root) {
  // Debian's ROCr keeps its assertions, and aborts at exit over a leaked queue's scratch.
  leaks_queues = false;
  return rocprofiler_set_api_table("hsa", 0, 0, &root, 1) == 0;
}
