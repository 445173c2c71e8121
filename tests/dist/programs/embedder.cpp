// A tracer of an accelerator with times of its own, and what the API says to mistakes.
#include <rocfetto.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <string>

static void say(const char* what, rocfetto_status status) {
  printf("%s: %d %s\n", what, status, status ? rocfetto_last_error() : "");
}

static int32_t print_work(void* context, const rocfetto_event* event) {
  if (event->kind == ROCFETTO_EVENT_SLICE && event->flow_in) {
    const rocfetto_arg& last = event->args[event->arg_count - 1];
    *static_cast<std::string*>(context) += std::string(event->name) + " " + last.key + "=" +
                                           last.value.as_text + " " +
                                           std::to_string(event->duration) + " ns";
  }
  return 0;
}

static void record(rocfetto_tracer* tracer) {
  const rocfetto_category* api = rocfetto_get_category(tracer, "api");
  const rocfetto_device* npu = rocfetto_get_device(tracer, 0, "NPU", 100000000);
  const rocfetto_queue* stream = rocfetto_get_stream(tracer, npu, 7, "Compute");
  const uint64_t at = 1000000;
  rocfetto_clock_pair(npu, 5000, at);
  rocfetto_name_thread(tracer, 42, "worker");

  const rocfetto_arg args[] = {
      rocfetto_unsigned("size", 1ull << 40), rocfetto_signed("offset", -1),
      rocfetto_float("scale", 0.5),          rocfetto_bool("pinned", true),
      rocfetto_pointer("to", (void*)0xab),   rocfetto_string("tensor", "bad \xff byte")};
  rocfetto_slice slice = {};
  slice.name = "submit", slice.args = args, slice.arg_count = 6, slice.queue = stream;
  slice.correlation = rocfetto_correlation_id(tracer), slice.flags = ROCFETTO_LAUNCHES;
  size_t ticket = rocfetto_add_external_id(tracer, 9);
  rocfetto_slice mark = {};
  mark.name = "mark", mark.flags = ROCFETTO_MARKS_EVENT, mark.queue = stream, mark.event = 3;
  rocfetto_record(api, &mark, 42, at + 2000, at + 3000);
  rocfetto_remove_external_id(tracer, ticket);
  rocfetto_record(api, &slice, 42, at, at + 1000);
  slice.name = "matmul", slice.args = args + 5, slice.arg_count = 1;
  rocfetto_work(rocfetto_get_category(tracer, "kernel_dispatch"), &slice, 5500, 9000);
  mark.name = "wait", mark.flags = ROCFETTO_WAITS_FOR_EVENT, mark.queue = nullptr;
  rocfetto_record(api, &mark, 42, at + 4000, at + 41000);
  rocfetto_set_counter(rocfetto_get_counter(tracer, api, npu, "Power", ROCFETTO_WATTS), at, 75);
  rocfetto_instant(rocfetto_get_category(tracer, "debug"), &mark, at);
}

// Events whose times are the clock's, as a flight recorder keeps them.
static void record_live(rocfetto_tracer* tracer) {
  const rocfetto_category* api = rocfetto_get_category(tracer, "api");
  rocfetto_slice slice = {};
  slice.name = "paused";
  rocfetto_instant(api, &slice, 0);
  rocfetto_resume(tracer);
  slice.name = "request";
  rocfetto_open_range* request = rocfetto_start_range(api, &slice);
  const rocfetto_arg numbers[] = {rocfetto_signed(rocfetto_name(tracer, "offset"), -1),
                                  rocfetto_float(rocfetto_name(tracer, "scale"), 0.5),
                                  rocfetto_bool(rocfetto_name(tracer, "pinned"), true),
                                  rocfetto_unsigned(rocfetto_name(tracer, "size"), 1ull << 40)};
  slice.name = rocfetto_name(tracer, "stored"), slice.args = numbers;
  for (slice.arg_count = 0; slice.arg_count <= 4; ++slice.arg_count)
    rocfetto_end(api, rocfetto_begin(api, &slice), nullptr, 0);
  slice.name = "submit", slice.args = nullptr;
  const rocfetto_open_slice submit = rocfetto_begin(api, &slice);
  rocfetto_set_launch(api, submit, 77);
  rocfetto_end(api, submit, nullptr, 0);
  const rocfetto_arg status = rocfetto_unsigned("status", 200);
  rocfetto_stop_range(request, &status, 1);

  // The two phases of an HSA call, as roctracer reports them.
  const rocfetto_forwarder* forwarder = nullptr;
  say("forwarder", rocfetto_get_forwarder(tracer, nullptr, &forwarder));
  for (uint64_t phase : {0, 1}) {
    const uint64_t data[] = {5, phase};
    rocfetto_forward_call(0, 7, data, const_cast<rocfetto_forwarder*>(forwarder));
  }
  rocfetto_wait_for_records(forwarder);
}

int main() {
  std::string work;
  rocfetto_tracer* tracer;
  rocfetto_builder* builder = rocfetto_builder_new();
  rocfetto_builder_file(builder, "own.perfetto-trace");
  rocfetto_builder_sink(builder, print_work, &work);
  rocfetto_builder_category(builder, "debug*", false);
  rocfetto_builder_process_name(builder, "embedder");
  rocfetto_builder_join_run(builder, false);
  say("config", rocfetto_builder_config(builder, "absent.cfg"));
  say("open", rocfetto_builder_open(builder, &tracer));
  record(tracer);
  say("snapshot", rocfetto_snapshot(tracer, "snapshot"));
  say("finish", rocfetto_finish(tracer));
  for (const char* count : {"host_slices", "kernels", "missing", "colour"})
    printf("%s %ld\n", count, rocfetto_report(tracer, count));
  puts(work.c_str());
  record(tracer);
  say("close", rocfetto_close(tracer));

  builder = rocfetto_builder_new();
  rocfetto_builder_file(builder, "recorder");
  rocfetto_builder_flight_recorder(builder, 1 << 20);
  rocfetto_builder_start_paused(builder, true);
  rocfetto_builder_open(builder, &tracer);
  record_live(tracer);
  say("snapshot", rocfetto_snapshot(tracer, "live.perfetto-trace"));
  rocfetto_close(tracer);

  // A trace that fails to open leaves null, with which all calls do nothing.
  builder = rocfetto_builder_new();
  rocfetto_builder_writer(builder, [](void*, const uint8_t*, size_t) { return ENOSPC; }, nullptr);
  rocfetto_builder_join_run(builder, false);
  say("full", rocfetto_builder_open(builder, &tracer));
  record(tracer);
  rocfetto_end(nullptr, rocfetto_begin(nullptr, nullptr), nullptr, 3);
  rocfetto_stop_range(rocfetto_start_range(nullptr, nullptr), nullptr, 0);
  say("flush", rocfetto_flush(tracer));
  return rocfetto_api_version() != ROCFETTO_API_VERSION;
}
