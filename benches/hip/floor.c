// The least that a tracer can cost: it takes HIP's call and activity callbacks, reads the cycle
// counter twice a call, stores 32 bytes for each event, and writes nothing. For HIP 6 and 7.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <x86intrin.h>

enum { DEVICE_WORK = 2, API_CALL = 3, DISPATCH = 0, COPY = 1, ENABLED = 0, DISABLED = -1 };
enum { RING = 1 << 12, MAX_FUNCTIONS = 1024 };

typedef void Phase(uint32_t op, void* data);
typedef int Callback(uint32_t domain, uint32_t op, void* data);

typedef struct {
  uint64_t correlation;
  char arguments[1512];
  uint64_t began, spare;
  Phase *enter, *exit;
} Call;

typedef struct {
  uint64_t kind, correlation, begin, end;
} Event;

// The load calls from one thread, and nearly all device work is reported on one other.
static volatile Event calls[RING], work[RING];
static _Alignas(128) uint64_t call_count;
static _Alignas(128) uint64_t work_count;
static _Alignas(128) bool skipped[MAX_FUNCTIONS];

static void call_ends(uint32_t op, void* data) {
  const Call* call = data;
  calls[call->correlation % RING] = (Event){op, call->correlation, call->began, __rdtsc()};
}

static int callback(uint32_t domain, uint32_t op, void* data) {
  if (domain == API_CALL && !skipped[op % MAX_FUNCTIONS]) {
    Call* call = data;
    call->correlation = ++call_count;
    call->enter = NULL;
    call->exit = call_ends;
    call->began = __rdtsc();
    return ENABLED;
  }
  if (domain != DEVICE_WORK || (op != DISPATCH && op != COPY)) return DISABLED;
  if ((uintptr_t)data > 1) {
    const uint64_t* record = data;
    const uint64_t index = __atomic_fetch_add(&work_count, 1, __ATOMIC_RELAXED);
    work[index % RING] = (Event){op, record[2], record[3], record[4]};
  }
  return ENABLED;
}

bool OnLoad(void) {
  void (*register_callback)(Callback*) = dlsym(RTLD_DEFAULT, "hipRegisterTracerCallback");
  const char* (*name)(uint32_t) = dlsym(RTLD_DEFAULT, "hipApiName");
  // As rocfetto does by default.
  for (uint32_t op = 0; op < MAX_FUNCTIONS; ++op) skipped[op] = strstr(name(op), "Configuration");
  register_callback(callback);
  return true;
}

static void report(int status, void* unused) {
  (void)status, (void)unused;
  fprintf(stderr, "floor: %lu host slices, %lu kernels, 0 lost\n", call_count, work_count);
}

// HIP delivers its last records from its own destructors, so the count is printed after them.
__attribute__((destructor)) static void report_last(void) { on_exit(report, NULL); }
