// Waits for signals in every way, each in a phase of its own: `waits kernels.hsaco`.

#include "../../../examples/hsa/gpu.h"

namespace {

bool poll(hsa_signal_t signal, uint64_t time_out) {
  return hsa_signal_wait_relaxed(signal, HSA_SIGNAL_CONDITION_EQ, 0, time_out,
                                 HSA_WAIT_STATE_ACTIVE) == 0;
}

}  // namespace

int main(int, char** words) {
  CHECK(hsa_init());
  const Agent gpu = find_agent(HSA_DEVICE_TYPE_GPU);
  hsa_queue_t* queue = new_queue(gpu, 64);
  // It takes 200 ms on the virtual GPU.
  auto kernel = dispatch_of(load(gpu, words[1]), gpu, "scale.kd", 200000000);
  hsa_signal_t done = kernel.completion_signal = new_signal(1);
  const auto launch = [&] {
    hsa_signal_store_relaxed(done, 1);
    submit(queue, kernel);
  };

  launch();
  wait_for(done);

  launch();
  hsa_signal_condition_t condition = HSA_SIGNAL_CONDITION_EQ;
  hsa_signal_value_t zero = 0, value;
  hsa_amd_signal_wait_any(1, &done, &condition, &zero, UINT64_MAX, HSA_WAIT_STATE_ACTIVE, &value);

  launch();
  while (!poll(done, 9000000)) {
  }

  launch();
  while (!poll(done, 0)) {
  }

  // These wait for nothing: one signal is done, and the other is only looked at now and then.
  const hsa_signal_t never = new_signal(1);
  for (int index = 0; index < 100000; index++) poll(done, 0);
  for (int index = 0; index < 100; index++) {
    poll(never, 0);
    usleep(1000);
  }
}
