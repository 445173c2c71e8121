// Prints what libamd_smi reads from the first GPU's gpu_metrics: a name and a number on each line.
#include <amd_smi/amdsmi.h>

#include "../../check.h"

#define PRINT(field) printf(#field " %lu\n", (unsigned long)metrics.field)

int main(void) {
  static amdsmi_gpu_metrics_t metrics;
  amdsmi_socket_handle socket;
  amdsmi_processor_handle gpu;
  uint32_t count = 1;
  CHECK(amdsmi_init(AMDSMI_INIT_AMD_GPUS));
  CHECK(amdsmi_get_socket_handles(&count, &socket));
  CHECK(amdsmi_get_processor_handles(socket, &count, &gpu));
  CHECK(amdsmi_get_gpu_metrics_info(gpu, &metrics));
  PRINT(temperature_hotspot), PRINT(temperature_mem);
  PRINT(average_socket_power), PRINT(current_socket_power), PRINT(energy_accumulator);
  PRINT(average_gfx_activity), PRINT(average_umc_activity);
  PRINT(current_gfxclk), PRINT(current_uclk);
  PRINT(throttle_status), PRINT(indep_throttle_status);
  PRINT(accumulation_counter), PRINT(ppt_residency_acc), PRINT(prochot_residency_acc);
  PRINT(socket_thm_residency_acc), PRINT(vr_thm_residency_acc), PRINT(hbm_thm_residency_acc);
  unsigned long read = 0, written = 0;
  for (int link = 0; link < AMDSMI_MAX_NUM_XGMI_LINKS; ++link) {
    read += metrics.xgmi_read_data_acc[link];
    written += metrics.xgmi_write_data_acc[link];
  }
  printf("xgmi_read %lu\nxgmi_written %lu\n", read, written);
}
