// Loads libraries privately, as Python does.
//
//     private_markers early|late PLUGIN

#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../check.h"

static void* function(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  void* address = handle ? dlsym(handle, name) : NULL;
  EXPECT(address != NULL);
  return address;
}

static void start_runtime(void) {
  CHECK(((int (*)(void))function("libhsa-runtime64.so.1", "hsa_init"))());
}

int main(int count, char** words) {
  EXPECT(count == 3);
  const int is_late = strcmp(words[1], "late") == 0;
  if (is_late) start_runtime();
  int (*push)(const char*) = function("libroctx64.so.4", "roctxRangePushA");
  int (*pop)(void) = function("libroctx64.so.4", "roctxRangePop");
  printf("push %d\n", push("by handle"));
  if (!is_late) start_runtime();
  printf("plugin %d\n", ((int (*)(void))function(words[2], "plugin"))());

  fflush(stdout);
  if (fork() == 0) {
    pop();
    push("in the child");
    pop();
    exit(EXIT_SUCCESS);
  }
  int ending;
  EXPECT(wait(&ending) >= 0 && ending == 0);
  for (int i = 0; i < 200; ++i) push("deep");
  for (int i = 0; i < 200; ++i) pop();
  uint64_t (*start)(const char*) = function("libroctx64.so.4", "roctxRangeStartA");
  void (*stop)(uint64_t) = function("libroctx64.so.4", "roctxRangeStop");
  stop(start("started"));
  push("last");
  pop();
  printf("pop %d\n", pop());
}
