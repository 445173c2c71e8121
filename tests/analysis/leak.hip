// Holds 7 MiB at its peak, and never frees the 2 MiB that it allocates in the range "cache".

#include "../../examples/bottlenecks/common.h"

int main() {
  void *first, *kept, *last;
  CHECK(hipMalloc(&first, 5 << 20));
  {
    const Range range("cache");
    CHECK(hipMalloc(&kept, 2 << 20));
  }
  CHECK(hipFree(first));
  CHECK(hipMalloc(&last, 4 << 20));
  CHECK(hipFree(last));
}
