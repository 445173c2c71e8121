// Has the earlier tool send its scratch events for a real queue.

#include <hsa/hsa.h>

#include "../../check.h"

void send_odd_scratch_events(const hsa_queue_t* queue);

static hsa_status_t keep_last(hsa_agent_t agent, void* last) {
  *(hsa_agent_t*)last = agent;
  return HSA_STATUS_SUCCESS;
}

int main(void) {
  hsa_agent_t gpu;
  hsa_queue_t* queue;
  CHECK(hsa_init());
  CHECK(hsa_iterate_agents(keep_last, &gpu));
  CHECK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, NULL, NULL, 0, 0, &queue));
  send_odd_scratch_events(queue);
  CHECK(hsa_queue_destroy(queue));
}
