// Runs the kernel `idle` of a code object through bare HSA, and prints the times that ROCr gives.

#include <fcntl.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <inttypes.h>
#include <stdio.h>

#include "../../../../../tests/check.h"

static hsa_status_t keep_last(hsa_agent_t agent, void* out) {
  *(hsa_agent_t*)out = agent;
  return HSA_STATUS_SUCCESS;
}

int main(int argc, char** argv) {
  hsa_agent_t gpu;
  CHECK(hsa_init());
  CHECK(hsa_iterate_agents(keep_last, &gpu));

  hsa_code_object_reader_t reader;
  hsa_executable_t executable;
  hsa_executable_symbol_t symbol;
  uint64_t kernel;
  CHECK(hsa_code_object_reader_create_from_file(open(argv[argc - 1], O_RDONLY), &reader));
  CHECK(hsa_executable_create_alt(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL,
                                  &executable));
  CHECK(hsa_executable_load_agent_code_object(executable, gpu, reader, NULL, NULL));
  CHECK(hsa_executable_freeze(executable, NULL));
  CHECK(hsa_executable_get_symbol_by_name(executable, "idle.kd", &gpu, &symbol));
  CHECK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &kernel));

  hsa_queue_t* queue;
  hsa_signal_t done;
  CHECK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_SINGLE, NULL, NULL, 0, 0, &queue));
  CHECK(hsa_amd_profiling_set_profiler_enabled(queue, 1));
  CHECK(hsa_signal_create(1, 0, NULL, &done));
  *(hsa_kernel_dispatch_packet_t*)queue->base_address = (hsa_kernel_dispatch_packet_t){
      .header = HSA_PACKET_TYPE_KERNEL_DISPATCH,
      .grid_size_x = 10,
      .grid_size_y = 20,
      .grid_size_z = 3,
      .kernel_object = kernel,
      .completion_signal = done,
  };
  hsa_signal_store_screlease(queue->doorbell_signal, hsa_queue_add_write_index_screlease(queue, 1));
  while (hsa_signal_wait_scacquire(done, HSA_SIGNAL_CONDITION_EQ, 0, -1, HSA_WAIT_STATE_BLOCKED)) {
  }

  hsa_amd_profiling_dispatch_time_t time;
  CHECK(hsa_amd_profiling_get_dispatch_time(gpu, done, &time));
  printf("%" PRIu64 " %" PRIu64 "\n", time.start, time.end);
  CHECK(hsa_shut_down());
}
