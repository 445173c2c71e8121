#pragma once

#include <stdio.h>
#include <stdlib.h>

// Success is zero in both HIP and HSA.
#define CHECK(call)                                                         \
  do {                                                                      \
    const int status = (call);                                              \
    if (status != 0) {                                                      \
      fprintf(stderr, "line %d: %s: status %d\n", __LINE__, #call, status); \
      exit(EXIT_FAILURE);                                                   \
    }                                                                       \
  } while (0)
