// Links no part of ROCm, and loads it as Python would: `loader STEP...`.

#include <dlfcn.h>
#include <hip/hip_runtime_api.h>
#include <hsa/hsa.h>
#include <stdlib.h>
#include <string.h>

#include "../../check.h"

static void* load(const char* name) {
  void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
  if (library == NULL) fprintf(stderr, "%s\n", dlerror());
  EXPECT(library != NULL);
  return library;
}

#define CALL(library, function, ...) \
  CHECK(((__typeof__(&function))dlsym(load(library), #function))(__VA_ARGS__))
#define HSA(...) CALL("libhsa-runtime64.so.1", __VA_ARGS__)
#define HIP(...) CALL("libamdhip64.so", __VA_ARGS__)

// Without a fat binary, nothing of HIP's synchronises at exit.
static void launch_from_module(const char* path, int count, unsigned size) {
  hipModule_t module;
  hipFunction_t kernel;
  HIP(hipModuleLoad, &module, path);
  HIP(hipModuleGetFunction, &kernel, module, "step");
  hipStream_t streams[2] = {NULL};
  HIP(hipStreamCreateWithFlags, &streams[1], hipStreamNonBlocking);
  for (int i = 0; i < count; i++) {
    HIP(hipModuleLaunchKernel, kernel, size, 1, 1, 1, 1, 1, 0, streams[(i + 1) % 2], NULL, NULL);
  }
}

int main(int count, char** words) {
  for (int i = 1; i < count; i++) {
    if (strcmp(words[i], "init") == 0) {
      HSA(hsa_init);
    } else if (strcmp(words[i], "signal") == 0) {
      hsa_signal_t signal;
      HSA(hsa_signal_create, 1, 0, NULL, &signal);
    } else if (strcmp(words[i], "shut-down") == 0) {
      HSA(hsa_shut_down);
    } else if (strcmp(words[i], "load") == 0) {
      load(words[++i]);
    } else if (strcmp(words[i], "module") == 0) {
      launch_from_module(words[++i], 400, 1);
    } else if (strcmp(words[i], "hung-module") == 0) {
      launch_from_module(words[++i], 1, 1 << 30);
    } else if (strcmp(words[i], "read") == 0) {
      getchar();
    } else {
      // A library with a `main`, which gets the rest of the words.
      int (*entry)(int, char**) = (int (*)(int, char**))dlsym(load(words[i]), "main");
      return entry(count - i, words + i);
    }
  }
}
