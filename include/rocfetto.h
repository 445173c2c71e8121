// rocfetto's C API. docs/c-api.md has the overview. This file is generated from src/c_api.
//
// A pointer that you pass must be null or valid. With a null handle a function does nothing, so a
// program whose trace failed to open can run on. No function unwinds, and none may be called from a
// signal handler.
// clang-format off

#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// It grows whenever the API does. Nothing is ever taken away.
#define ROCFETTO_API_VERSION 1

// A range of the program's that has begun.
typedef struct rocfetto_app_range rocfetto_app_range;

// The outputs and options of a tracer that is yet to start. One thread may use it at a time.
typedef struct rocfetto_builder rocfetto_builder;

// A kind of event that can be turned off as a whole.
typedef struct rocfetto_category rocfetto_category;

// A value that changes over time.
typedef struct rocfetto_counter rocfetto_counter;

// A GPU, or anything else that works through queues on its own time.
typedef struct rocfetto_device rocfetto_device;

// Takes the callbacks and buffers of a tracer that is built on roctracer, and so has HIP's slot.
typedef struct rocfetto_forwarder rocfetto_forwarder;

// A range that has begun.
typedef struct rocfetto_open_range rocfetto_open_range;

// A queue or a stream of a device.
typedef struct rocfetto_queue rocfetto_queue;

// One trace in the making. Any thread may use it, and the handles that it gives, until
// `rocfetto_close`. In the child of a `fork` they record nothing.
typedef struct rocfetto_tracer rocfetto_tracer;

// A C string, which each event copies, or what `rocfetto_name` has returned, which is cheaper.
// Null is empty. Bytes that are not UTF-8 are replaced.
typedef const char *rocfetto_text;

// The member of `rocfetto_value` that an argument has.
typedef uint32_t rocfetto_type;

typedef union rocfetto_value {
  uint64_t as_unsigned;
  int64_t as_signed;
  double as_float;
  rocfetto_text as_text;
} rocfetto_value;

// A key and a value to record with an event. `rocfetto_unsigned` and its like make one.
typedef struct rocfetto_arg {
  rocfetto_text key;
  rocfetto_type type;
  union rocfetto_value value;
} rocfetto_arg;

// What a counter measures. An unknown one is a count.
typedef uint32_t rocfetto_unit;

// How a call went. After a failure, `rocfetto_last_error` says more. Later versions may add codes.
typedef int32_t rocfetto_status;

// Takes the next bytes of the trace, on the tracer's thread. It returns 0, or an `errno`, after
// which it gets no more.
typedef int32_t (*rocfetto_write_callback)(void *context, const uint8_t *bytes, size_t count);

// What an event is. Skip the kinds that you do not know.
typedef uint32_t rocfetto_event_kind;

// One element of a trace. What does not apply to its kind is 0 or empty. Later versions may add
// members at the end.
typedef struct rocfetto_event {
  rocfetto_event_kind kind;
  // Of a track: its pid, its tid, its number, or its `rocfetto_unit`.
  uint32_t number;
  uint64_t track;
  // Of a track: the one that holds it.
  uint64_t parent;
  const char *category;
  const char *name;
  uint64_t start;
  uint64_t duration;
  // Of a sample.
  double value;
  const struct rocfetto_arg *args;
  size_t arg_count;
  // An arrow goes from a launch to all work that has its `flow_out` as `flow_in`.
  uint64_t flow_out;
  uint64_t flow_in;
} rocfetto_event;

// Takes an event, likewise. The event and its texts last only for the call.
typedef int32_t (*rocfetto_sink_callback)(void *context, const struct rocfetto_event *event);

// A slice that has begun. It is 0 if it was not recorded.
typedef uint64_t rocfetto_open_slice;

// How a slice is tied to device work. Of the flags from `ROCFETTO_WAITS_FOR_DEVICE` on, give one.
typedef uint32_t rocfetto_flags;

// Describes a host slice. Start from all zeros. A later version reads a further member only if a
// further flag says so.
typedef struct rocfetto_slice {
  rocfetto_text name;
  // Past 32, they are left out.
  const struct rocfetto_arg *args;
  size_t arg_count;
  // From `rocfetto_correlation_id`, or 0.
  uint64_t correlation;
  rocfetto_flags flags;
  const struct rocfetto_device *device;
  // If it is a stream, the slice and its work get the argument `stream`.
  const struct rocfetto_queue *queue;
  // An event's address, or any other number below 2^60.
  uint64_t event;
} rocfetto_slice;

typedef uint32_t rocfetto_hip_flags;

// What to record of HIP. All zeros, and a null pointer, give the defaults of `rocfetto run`.
typedef struct rocfetto_hip_options {
  rocfetto_hip_flags flags;
  // Patterns for the only functions to record, with commas between. `*` stands for any text.
  const char *include_api;
  // The same for the functions to leave out.
  const char *exclude_api;
} rocfetto_hip_options;

#define ROCFETTO_OK 0

// A null pointer, a bad config, or options that do not go together.
#define ROCFETTO_ERROR_INVALID 1

// An output could not be made or written.
#define ROCFETTO_ERROR_IO 2

// HIP is of an unknown version, or has another tracer.
#define ROCFETTO_ERROR_HIP 3

// A bug in rocfetto.
#define ROCFETTO_ERROR_INTERNAL 4

#define ROCFETTO_UNSIGNED 0

#define ROCFETTO_SIGNED 1

#define ROCFETTO_FLOAT 2

#define ROCFETTO_TEXT 3

// In `as_unsigned`, where anything but 0 is true.
#define ROCFETTO_BOOL 4

// In `as_unsigned`. It is shown in hexadecimal.
#define ROCFETTO_POINTER 5

#define ROCFETTO_COUNT 0

#define ROCFETTO_BYTES 1

#define ROCFETTO_NANOSECONDS 2

#define ROCFETTO_WATTS 3

#define ROCFETTO_HERTZ 4

#define ROCFETTO_CELSIUS 5

#define ROCFETTO_PERCENT 6

#define ROCFETTO_EVENT_SLICE 0

#define ROCFETTO_EVENT_INSTANT 1

// A new value of a counter.
#define ROCFETTO_EVENT_SAMPLE 2

// From here on, they announce or rename a track, before anything is on it.
#define ROCFETTO_EVENT_PROCESS 3

#define ROCFETTO_EVENT_THREAD 4

#define ROCFETTO_EVENT_DEVICE 5

#define ROCFETTO_EVENT_STREAM 6

#define ROCFETTO_EVENT_QUEUE 7

#define ROCFETTO_EVENT_COUNTER 8

#define ROCFETTO_EVENT_OTHER_TRACK 9

// The work with its `correlation` gets an arrow from it. If none comes, that is reported.
#define ROCFETTO_LAUNCHES 1

// It is also drawn on each device, over the work that its thread launches while it is open.
#define ROCFETTO_PROJECTED 2

// It ends only after all earlier work of its `device`.
#define ROCFETTO_WAITS_FOR_DEVICE 4

// The same for its `queue`, which may be a stream.
#define ROCFETTO_WAITS_FOR_QUEUE 8

// It ends only after the work that it launches.
#define ROCFETTO_WAITS_FOR_OWN_WORK 16

// It puts its `event` behind the work so far on its `queue`, which must be a stream.
#define ROCFETTO_MARKS_EVENT 32

// It ends only after the work that was before its `event` when that was last marked.
#define ROCFETTO_WAITS_FOR_EVENT 64

// Barriers are recorded as device slices.
#define ROCFETTO_HIP_BARRIERS 1

// Each launch, copy, wait and allocation gets the argument `stack`.
#define ROCFETTO_HIP_CALL_STACKS 2

#define ROCFETTO_HIP_MANGLED_KERNELS 4

// Kernel names lose their namespaces, templates and parameters.
#define ROCFETTO_HIP_TRUNCATE_KERNELS 8

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The library's `ROCFETTO_API_VERSION`, which may be newer than the header's.
uint32_t rocfetto_api_version(void);

// rocfetto's version, such as "0.1.0".
const char *rocfetto_version(void);

// The cause of this thread's last failure. It lasts until the next one.
const char *rocfetto_last_error(void);

// The `rocfetto_app_` functions record into the process's trace, as roctx does: that of
// `rocfetto run`, `rocfetto attach` or `rocfetto_trace_process`. Without one they do nothing.
//
// This says whether they would record now.
bool rocfetto_app_is_recording(void);

// Begins a range on this thread. It is also drawn over the GPU's work that is launched inside it.
struct rocfetto_app_range *rocfetto_app_begin(const char *name,
                                              const struct rocfetto_arg *args,
                                              size_t arg_count);

// Ends it and frees it. Ranges need not nest, and null is fine.
void rocfetto_app_end(struct rocfetto_app_range *range);

void rocfetto_app_mark(const char *name, const struct rocfetto_arg *args, size_t arg_count);

// The counter of this name and unit has this value from now on.
void rocfetto_app_counter(const char *name, rocfetto_unit unit, double value);

// As `roctxProfilerPause`.
void rocfetto_app_pause(void);

void rocfetto_app_resume(void);

// As `rocfetto_snapshot`.
rocfetto_status rocfetto_app_snapshot(const char *path);

// Starts a trace in the file at `path`, with the default options. Under `rocfetto run` it gives
// that run's trace, and makes no file.
rocfetto_status rocfetto_open(const char *path, struct rocfetto_tracer **tracer);

// Pass it to `rocfetto_builder_open` or `rocfetto_builder_free`.
struct rocfetto_builder *rocfetto_builder_new(void);

void rocfetto_builder_free(struct rocfetto_builder *builder);

// As `rocfetto_open`, with these outputs and options. It frees the builder, also if it fails.
rocfetto_status rocfetto_builder_open(struct rocfetto_builder *builder,
                                      struct rocfetto_tracer **tracer);

// Whether to record into the trace of `rocfetto run` if there is one, and then ignore all other
// settings. The default is yes.
void rocfetto_builder_join_run(struct rocfetto_builder *builder, bool on);

// Takes the options from a Perfetto `TraceConfig` in this file. Warnings go to stderr.
rocfetto_status rocfetto_builder_config(struct rocfetto_builder *builder, const char *path);

// Writes the trace to this file, in place of what it held. If the process dies, `rocfetto recover`
// finishes it.
void rocfetto_builder_file(struct rocfetto_builder *builder, const char *path);

// Writes the trace through a callback, in place of a file.
void rocfetto_builder_writer(struct rocfetto_builder *builder,
                             rocfetto_write_callback write,
                             void *context);

// Also passes the corrected events to a callback.
void rocfetto_builder_sink(struct rocfetto_builder *builder,
                           rocfetto_sink_callback sink,
                           void *context);

// Turns on or off the categories that match. In the pattern, `*` stands for any text.
void rocfetto_builder_category(struct rocfetto_builder *builder, const char *pattern, bool on);

// What the trace calls this process.
void rocfetto_builder_process_name(struct rocfetto_builder *builder, const char *name);

// This process's rank in a parallel job.
void rocfetto_builder_rank(struct rocfetto_builder *builder, uint32_t rank);

// How often the outputs are written to, at the least. The default is 400 ms.
void rocfetto_builder_flush_period(struct rocfetto_builder *builder, uint64_t nanos);

// Whether to deflate the trace. The default is yes.
void rocfetto_builder_compress(struct rocfetto_builder *builder, bool on);

// Whether to shift a device's times when they break causality. The default is yes.
void rocfetto_builder_correct_skew(struct rocfetto_builder *builder, bool on);

// Whether to record nothing until `rocfetto_resume` or `rocfetto start`.
void rocfetto_builder_start_paused(struct rocfetto_builder *builder, bool on);

// Pauses for `delay_nanos` and records for `nanos`, `repeat` times or, if that is 0, for ever.
void rocfetto_builder_period(struct rocfetto_builder *builder,
                             uint64_t delay_nanos,
                             uint64_t nanos,
                             uint32_t repeat);

// Where to keep the events until they are written. The default is /dev/shm.
void rocfetto_builder_spool_dir(struct rocfetto_builder *builder, const char *folder);

// Keeps only about the newest `bytes` of the trace. See `rocfetto_snapshot`.
void rocfetto_builder_flight_recorder(struct rocfetto_builder *builder, uint64_t bytes);

// Writes files of about `bytes`, and keeps the newest `max_files` or, if that is 0, all.
void rocfetto_builder_rotate(struct rocfetto_builder *builder, uint64_t bytes, uint32_t max_files);

// Writes no more events once the trace has this size. They count as lost.
void rocfetto_builder_size_limit(struct rocfetto_builder *builder, uint64_t bytes);

// Whether this process runs under `rocfetto run`, or with this library as a tool.
bool rocfetto_is_launched(void);

// Nanoseconds of `CLOCK_BOOTTIME`, which all times are in.
uint64_t rocfetto_now(void);

// Stores text once, for use as a name, a key or a value in this tracer's events. The result is no
// C string. A tracer holds 32,768 names of 2 MiB in all.
rocfetto_text rocfetto_name(const struct rocfetto_tracer *tracer, const char *text);

// Names the track of the thread with this id, as `gettid` gives it.
void rocfetto_name_thread(const struct rocfetto_tracer *tracer, uint32_t tid, const char *name);

// An id for a launch that this tracer has not given out before. Those from 2^48 up are yours.
uint64_t rocfetto_correlation_id(const struct rocfetto_tracer *tracer);

// This thread's slices and their work get the argument `external_id`, until the ticket that this
// returns is passed to `rocfetto_remove_external_id` on the same thread. The newest id counts.
size_t rocfetto_add_external_id(const struct rocfetto_tracer *tracer, uint64_t id);

void rocfetto_remove_external_id(const struct rocfetto_tracer *tracer, size_t ticket);

// Stops recording. Slices that have begun still end, and their device work still arrives.
void rocfetto_pause(const struct rocfetto_tracer *tracer);

void rocfetto_resume(const struct rocfetto_tracer *tracer);

// Waits until all that has ended is in the outputs.
rocfetto_status rocfetto_flush(const struct rocfetto_tracer *tracer);

// Writes what the flight recorder holds to a trace file. Recording goes on.
rocfetto_status rocfetto_snapshot(const struct rocfetto_tracer *tracer, const char *path);

// Ends the trace. Its handles stay valid, and record nothing. A run's trace is only flushed.
rocfetto_status rocfetto_finish(const struct rocfetto_tracer *tracer);

// After `rocfetto_finish`, how many of something the trace has: "host_slices", "kernels",
// "copies", "samples", "lost", "unfinished", "missing", or another count of the Rust API's
// `Report`. It is -1 before that, for a run's trace, and for an unknown name.
int64_t rocfetto_report(const struct rocfetto_tracer *tracer, const char *name);

// As `rocfetto_finish`, and then frees the tracer with all its handles, which no thread may be
// using. Without either, a trace needs `rocfetto recover`.
rocfetto_status rocfetto_close(struct rocfetto_tracer *tracer);

// Get a handle once, and keep it. The same arguments give the same one.
const struct rocfetto_category *rocfetto_get_category(const struct rocfetto_tracer *tracer,
                                                      const char *name);

// Whether an event would be recorded now. Ask before you compute costly arguments.
bool rocfetto_is_enabled(const struct rocfetto_category *category);

// Equal numbers mean the same device. Beside HIP's GPUs, number your own from 1,000.
//
// With `hertz` at 0, the times of its work are those of `rocfetto_now`. Otherwise they are ticks of
// a clock of about that rate, and it needs a `rocfetto_clock_pair` first.
const struct rocfetto_device *rocfetto_get_device(const struct rocfetto_tracer *tracer,
                                                  uint16_t number,
                                                  const char *name,
                                                  uint64_t hertz);

// Says that the device's clock read `ticks` at `time`. Add a pair every second or so.
void rocfetto_clock_pair(const struct rocfetto_device *device, uint64_t ticks, uint64_t time);

// A queue of a device, which gets a track.
const struct rocfetto_queue *rocfetto_get_queue(const struct rocfetto_tracer *tracer,
                                                const struct rocfetto_device *device,
                                                uint32_t number,
                                                const char *name);

// A queue that the program knows as a stream, and orders with events. Streams of different
// devices need different numbers, except 0, which is a default stream.
const struct rocfetto_queue *rocfetto_get_stream(const struct rocfetto_tracer *tracer,
                                                 const struct rocfetto_device *device,
                                                 uint16_t number,
                                                 const char *name);

// A counter of a device or, if that is null, of the process.
const struct rocfetto_counter *rocfetto_get_counter(const struct rocfetto_tracer *tracer,
                                                    const struct rocfetto_category *category,
                                                    const struct rocfetto_device *device,
                                                    const char *name,
                                                    rocfetto_unit unit);

// The counter has this value from `time` on or, if that is 0, from now on.
void rocfetto_set_counter(const struct rocfetto_counter *counter, uint64_t time, double value);

// Begins a slice now. Pass the result to `rocfetto_end`, once and on the same thread.
rocfetto_open_slice rocfetto_begin(const struct rocfetto_category *category,
                                   const struct rocfetto_slice *slice);

// Ends it now, with more arguments, which may be null.
void rocfetto_end(const struct rocfetto_category *category,
                  rocfetto_open_slice slice,
                  const struct rocfetto_arg *args,
                  size_t arg_count);

// Says what an open slice launches, for a call that knows it only as it ends. 0 withdraws a launch.
void rocfetto_set_launch(const struct rocfetto_category *category,
                         rocfetto_open_slice slice,
                         uint64_t correlation);

// Records a slice with times of your own, in any order, for the thread `tid` or, if that is 0, for
// this one.
void rocfetto_record(const struct rocfetto_category *category,
                     const struct rocfetto_slice *slice,
                     uint32_t tid,
                     uint64_t start,
                     uint64_t end);

// Records an instant at `time` or, if that is 0, now.
void rocfetto_instant(const struct rocfetto_category *category,
                      const struct rocfetto_slice *slice,
                      uint64_t time);

// Begins a range that any thread may end, and that need not nest. It is null if it was not recorded.
struct rocfetto_open_range *rocfetto_start_range(const struct rocfetto_category *category,
                                                 const struct rocfetto_slice *slice);

// Ends it now, with more arguments, and frees it.
void rocfetto_stop_range(struct rocfetto_open_range *range,
                         const struct rocfetto_arg *args,
                         size_t arg_count);

// Records a kernel, copy or other work on the slice's `queue`, with its `name` and `args`. It gets
// an arrow from the launch with its `correlation`. The times are those of the device's clock.
void rocfetto_work(const struct rocfetto_category *category,
                   const struct rocfetto_slice *slice,
                   uint64_t start,
                   uint64_t end);

// Until its trace ends, the tracer also gets this process's HIP calls, kernels and copies, its
// roctx markers, and what the `rocfetto_app_` functions record. One tracer can have that at a
// time. A run's tracer has it already.
rocfetto_status rocfetto_trace_process(const struct rocfetto_tracer *tracer,
                                       const struct rocfetto_hip_options *options);

// The forwarder belongs to the tracer. Under `rocfetto run` there can be none.
rocfetto_status rocfetto_get_forwarder(const struct rocfetto_tracer *tracer,
                                       const struct rocfetto_hip_options *options,
                                       const struct rocfetto_forwarder **forwarder);

// For `roctracer_enable_domain_callback`, with the forwarder as its argument.
void rocfetto_forward_call(uint32_t domain, uint32_t op, const void *data, void *forwarder);

// For the `buffer_callback_fun` of `roctracer_open_pool`, likewise.
void rocfetto_forward_buffer(const char *begin, const char *end, void *forwarder);

// Waits a bounded time until HIP has given roctracer the records of the work that has ended. At
// the end call this, `roctracer_flush_activity` and `rocfetto_finish`, in that order.
void rocfetto_wait_for_records(const struct rocfetto_forwarder *forwarder);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

static inline rocfetto_arg rocfetto_unsigned(rocfetto_text key, uint64_t value) {
  rocfetto_arg arg = {key, ROCFETTO_UNSIGNED, {value}};
  return arg;
}

static inline rocfetto_arg rocfetto_signed(rocfetto_text key, int64_t value) {
  rocfetto_arg arg = {key, ROCFETTO_SIGNED, {0}};
  arg.value.as_signed = value;
  return arg;
}

static inline rocfetto_arg rocfetto_float(rocfetto_text key, double value) {
  rocfetto_arg arg = {key, ROCFETTO_FLOAT, {0}};
  arg.value.as_float = value;
  return arg;
}

static inline rocfetto_arg rocfetto_string(rocfetto_text key, rocfetto_text value) {
  rocfetto_arg arg = {key, ROCFETTO_TEXT, {0}};
  arg.value.as_text = value;
  return arg;
}

static inline rocfetto_arg rocfetto_bool(rocfetto_text key, bool value) {
  rocfetto_arg arg = {key, ROCFETTO_BOOL, {value}};
  return arg;
}

static inline rocfetto_arg rocfetto_pointer(rocfetto_text key, const void *value) {
  rocfetto_arg arg = {key, ROCFETTO_POINTER, {(uintptr_t)value}};
  return arg;
}
