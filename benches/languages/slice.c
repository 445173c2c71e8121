// `slice TRACE`: the slice of benches/api, through the C API. Prints the caller's CPU, in ns each.
#include <rocfetto.h>
#include <stdio.h>
#include <time.h>

enum { SLICES = 2000000 };

static double cpu_nanos(void) {
  struct timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(int argc, char** argv) {
  rocfetto_tracer* tracer;
  if (argc != 2 || rocfetto_open(argv[1], &tracer)) return 1;
  const rocfetto_category* category = rocfetto_get_category(tracer, "bench");
  rocfetto_text name = rocfetto_name(tracer, "launch"), size = rocfetto_name(tracer, "size"),
                stream = rocfetto_name(tracer, "stream");
  const double start = cpu_nanos();
  for (uint64_t index = 1; index <= SLICES; ++index) {
    const rocfetto_arg args[] = {rocfetto_unsigned(size, index % 4096),
                                 rocfetto_unsigned(stream, index % 64)};
    const rocfetto_slice slice = {.name = name,
                                  .args = args,
                                  .arg_count = 2,
                                  .correlation = rocfetto_correlation_id(tracer),
                                  .flags = ROCFETTO_LAUNCHES};
    rocfetto_end(category, rocfetto_begin(category, &slice), NULL, 0);
  }
  printf("%f\n", (cpu_nanos() - start) / SLICES);
  return rocfetto_finish(tracer) || rocfetto_report(tracer, "host_slices") != SLICES;
}
