#pragma once

#include <stdio.h>
#include <unistd.h>

// Ends the program unless the call gives 0, which is success in HIP, HSA and the C library.
#define NO_ERROR(call)                                      \
  do {                                                      \
    const int error = (call);                               \
    if (error != 0) {                                       \
      fprintf(stderr, "%s failed with %d\n", #call, error); \
      _exit(99);                                            \
    }                                                       \
  } while (0)
