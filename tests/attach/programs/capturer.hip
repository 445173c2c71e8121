// Two captures are going on when it is ready. Once the file `go` is there, one outlasts the other.
#include <hip/hip_runtime.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "../../check.h"

__global__ void captured() {}

int main() {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  hipStream_t streams[2];
  for (hipStream_t& stream : streams) CHECK(hipStreamCreate(&stream));
  for (hipStream_t stream : streams)
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed));
  puts("ready");
  fflush(stdout);
  while (access("go", F_OK) != 0) usleep(1000);
  for (hipStream_t stream : streams) captured<<<1, 1, 0, stream>>>();
  for (hipStream_t stream : streams) {
    captured<<<1, 1, 0, stream>>>();
    hipGraph_t graph;
    CHECK(hipStreamEndCapture(stream, &graph));
  }
  puts("done");
  fflush(stdout);
  while (getchar() != EOF) continue;
}
