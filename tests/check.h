// How a test program, in C, C++ or HIP, gives up: with a line on stderr and the exit status 99.
// It runs no destructors, which may hang in a forked child or once the runtime has failed.

#pragma once

#include <stdio.h>
#include <unistd.h>

// The call must return 0, which is success in HIP, HSA and the C library.
#define CHECK(call) check_status((call), #call, __LINE__)
// The condition must hold.
#define EXPECT(condition) check_status(!(condition), #condition, __LINE__)

static inline void check_status(int status, const char* text, int line) {
  if (status != 0) {
    fprintf(stderr, "line %d: %s failed (%d)\n", line, text, status);
    _exit(99);
  }
}
