// OpenMP offload: five steps, each of which sends an array, runs a kernel and fetches a number.

#include <stdio.h>

// Debian has no device runtime for OpenMP. The virtual GPU runs no instructions, so these two only
// have to link.
#pragma omp begin declare target device_type(nohost)
int __kmpc_target_init(void* environment, void* launch) { return environment != launch; }
void __kmpc_target_deinit(void) {}
#pragma omp end declare target

enum { COUNT = 1 << 16 };
static double values[COUNT];

int main(void) {
  double last = 0;
  for (int step = 0; step < 5; step++) {
#pragma omp target map(to : values) map(from : last)
    last = values[COUNT - 1];
  }
  puts("done");
}
