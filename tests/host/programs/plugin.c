// A library that links libroctx64, as a Python extension would.

#include <roctracer/roctx.h>

int plugin(void) {
  const int level = roctxRangePushA("in the plugin");
  roctxRangePop();
  return level;
}
