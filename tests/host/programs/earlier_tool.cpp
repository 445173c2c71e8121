// Another HSA tool, loaded before ours. It says which of its hooks are reached.

#define AMD_INTERNAL_BUILD
#include <hsa/hsa_api_trace.h>

#include <cstdio>
#include <cstdlib>

static decltype(hsa_amd_memory_pool_allocate)* next_allocate;
static decltype(hsa_signal_create)* next_create;
static ToolsApiTable* tools;

static hsa_status_t allocate(hsa_amd_memory_pool_t pool, size_t size, uint32_t flags, void** out) {
  fprintf(stderr, "earlier tool: allocate\n");
  return next_allocate(pool, size, flags, out);
}

static hsa_status_t create(hsa_signal_value_t value, uint32_t count, const hsa_agent_t* consumers,
                           hsa_signal_t* out) {
  fprintf(stderr, "earlier tool: signal\n");
  return next_create(value, count, consumers, out);
}

static hsa_status_t scratch(hsa_amd_tool_event_t event) {
  fprintf(stderr, "earlier tool: scratch %zu\n", event.scratch_alloc_end->size);
  return HSA_STATUS_SUCCESS;
}

extern "C" bool OnLoad(HsaApiTable* table, uint64_t, uint64_t, const char* const*) {
  next_allocate = table->amd_ext_->hsa_amd_memory_pool_allocate_fn;
  table->amd_ext_->hsa_amd_memory_pool_allocate_fn = allocate;
  next_create = table->core_->hsa_signal_create_fn;
  table->core_->hsa_signal_create_fn = create;
  tools = table->tools_;
  tools->hsa_amd_tool_scratch_event_alloc_end_fn = scratch;
  if (getenv("SHORT_TABLE")) {
    // The size that it had in ROCm 5.7, which ends before virtual memory.
    table->amd_ext_->version.minor_id = 16 + 55 * 8;
  }
  return true;
}

// Sends what no virtual GPU provokes: a reclaim, starts without ends, and an unknown queue.
extern "C" void send_odd_scratch_events(const hsa_queue_t* queue) {
  hsa_amd_event_scratch_alloc_end_t data{};
  const hsa_amd_tool_event_t event{.scratch_alloc_end = &data};
  data.queue = queue;
  data.flags = HSA_AMD_EVENT_SCRATCH_ALLOC_FLAG_ALT;
  data.size = 4096;
  tools->hsa_amd_tool_scratch_event_alloc_start_fn(event);
  tools->hsa_amd_tool_scratch_event_alloc_start_fn(event);
  tools->hsa_amd_tool_scratch_event_free_start_fn(event);
  tools->hsa_amd_tool_scratch_event_free_end_fn(event);
  tools->hsa_amd_tool_scratch_event_alloc_end_fn(event);
  tools->hsa_amd_tool_scratch_event_async_reclaim_start_fn(event);
  tools->hsa_amd_tool_scratch_event_async_reclaim_end_fn(event);
  data.queue = queue + 1;
  tools->hsa_amd_tool_scratch_event_free_end_fn(event);
  tools->hsa_amd_tool_scratch_event_free_start_fn(event);
  tools->hsa_amd_tool_scratch_event_free_end_fn(event);
}
