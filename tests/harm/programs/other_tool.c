// Another HSA tool. It wraps slots that rocfetto wraps too, and says when they are used.

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

// hsa_api_trace.h is C++. A table is two words of version, then its slots.
enum { FIRST_SLOT = 2, CORE_TABLE = 0, AMD_TABLE = 1, QUEUE_CREATE = 7, ASYNC_HANDLER = 7 };

typedef int (*Function)(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t,
                        uint64_t);

#define WRAPPER(name)                                                                     \
  static Function next_##name;                                                            \
  static int name(uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e, uint64_t f, \
                  uint64_t g, uint64_t h) {                                               \
    puts("saw " #name);                                                                   \
    return next_##name(a, b, c, d, e, f, g, h);                                           \
  }

WRAPPER(queue_create)
WRAPPER(async_handler)

static Function exchange(Function** root, int table, int slot, Function own) {
  Function* place = &root[FIRST_SLOT + table][FIRST_SLOT + slot];
  Function before = *place;
  *place = own;
  return before;
}

bool OnLoad(Function** root) {
  next_queue_create = exchange(root, CORE_TABLE, QUEUE_CREATE, queue_create);
  next_async_handler = exchange(root, AMD_TABLE, ASYNC_HANDLER, async_handler);
  return true;
}
