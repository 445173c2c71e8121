// `app GPU_LIBRARY [TRACE]`: ranges and a counter beside HIP's kernels. With no TRACE it opens
// none.
#include <dlfcn.h>
#include <rocfetto.h>
#include <stdio.h>
#include <sys/prctl.h>

int main(int argc, char** argv) {
  prctl(PR_SET_NAME, "app");
  void* gpu = dlopen(argv[1], RTLD_NOW);
  void (*launch)(int), (*synchronize)(void);
  *(void**)&launch = dlsym(gpu, "launch");
  *(void**)&synchronize = dlsym(gpu, "synchronize");

  rocfetto_tracer* tracer = NULL;
  if (argc > 2 && (rocfetto_open(argv[2], &tracer) || rocfetto_trace_process(tracer, NULL))) {
    fprintf(stderr, "app: %s\n", rocfetto_last_error());
    return 1;
  }
  const rocfetto_category* io = rocfetto_get_category(tracer, "io");
  const rocfetto_counter* queued = rocfetto_get_counter(tracer, io, NULL, "queued", ROCFETTO_BYTES);
  const rocfetto_slice load = {.name = rocfetto_name(tracer, "load")};
  for (int step = 1; step <= 2; ++step) {
    rocfetto_arg batch = rocfetto_signed("batch", 16 * step);
    rocfetto_app_range* range = rocfetto_app_begin("step", &batch, 1);
    rocfetto_arg file = rocfetto_string("file", "part.bin");
    rocfetto_end(io, rocfetto_begin(io, &load), &file, 1);
    rocfetto_set_counter(queued, 0, 1024 * step);
    launch(step);
    synchronize();
    rocfetto_app_end(range);
  }
  rocfetto_app_mark("done", NULL, 0);
  rocfetto_app_counter("loss", ROCFETTO_COUNT, 0.25);
  return rocfetto_close(tracer);
}
