// A small inference pipeline, to have something worth tracing.
//
//     pipeline [STEPS]
//
// Each step uploads a batch and prepares it on one stream. A second stream runs the model, which
// is a captured graph, and sends the batch back, while the first is already at the next step.

#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>

#define CHECK(call)                                                       \
  do {                                                                    \
    if (const hipError_t status = (call); status != hipSuccess) {         \
      std::fprintf(stderr, "%s: %s\n", #call, hipGetErrorString(status)); \
      std::exit(EXIT_FAILURE);                                            \
    }                                                                     \
  } while (false)

constexpr int kBatch = 1 << 20;  // Values in a batch.
constexpr size_t kBatchBytes = kBatch * sizeof(float);
constexpr int kHidden = kBatch / 4;
constexpr int kBins = 256;
constexpr int kBlock = 256;

__device__ int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

namespace prepare {

template <typename T>
__global__ void normalize(const T* input, T* output, T mean, T deviation) {
  const int i = thread_index();
  output[i] = (input[i] - mean) / deviation;
}

}  // namespace prepare

namespace model {

template <typename T, int Width>
__global__ void convolve(const T* input, T* output) {
  const int i = thread_index();
  T sum = 0;
  for (int k = 0; k < Width; ++k) sum += input[i * Width + k];
  output[i] = sum / Width;
}

template <typename T>
__global__ void relu(T* values) {
  const int i = thread_index();
  if (values[i] < 0) values[i] = 0;
}

__global__ void histogram(const float* values, unsigned* bins) {
  atomicAdd(&bins[static_cast<unsigned>(values[thread_index()] * 64) % kBins], 1u);
}

}  // namespace model

// What one step works on. There are two, so that consecutive steps overlap.
struct Slot {
  float *sent, *received;              // Pinned host memory.
  float *input, *normalized, *hidden;  // Device memory.
  hipEvent_t prepared, finished;
  hipGraphExec_t model;
  bool busy;
};

static hipGraphExec_t capture_model(const Slot& slot, unsigned* bins, hipStream_t stream) {
  constexpr int blocks = kHidden / kBlock;
  hipGraph_t graph;
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  model::convolve<float, kBatch / kHidden>
      <<<blocks, kBlock, 0, stream>>>(slot.normalized, slot.hidden);
  model::relu<<<blocks, kBlock, 0, stream>>>(slot.hidden);
  model::histogram<<<blocks, kBlock, 0, stream>>>(slot.hidden, bins);
  CHECK(hipStreamEndCapture(stream, &graph));

  hipGraphExec_t executable;
  CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  CHECK(hipGraphDestroy(graph));
  return executable;
}

static Slot create_slot(unsigned* bins, hipStream_t stream) {
  Slot slot{};
  CHECK(hipHostMalloc(&slot.sent, kBatchBytes));
  CHECK(hipHostMalloc(&slot.received, kBatchBytes));
  CHECK(hipMalloc(&slot.input, kBatchBytes));
  CHECK(hipMalloc(&slot.normalized, kBatchBytes));
  CHECK(hipMalloc(&slot.hidden, kHidden * sizeof(float)));
  CHECK(hipEventCreateWithFlags(&slot.prepared, hipEventDisableTiming));
  CHECK(hipEventCreateWithFlags(&slot.finished, hipEventDisableTiming));
  slot.model = capture_model(slot, bins, stream);
  return slot;
}

static void destroy_slot(const Slot& slot) {
  CHECK(hipGraphExecDestroy(slot.model));
  for (hipEvent_t event : {slot.prepared, slot.finished}) CHECK(hipEventDestroy(event));
  for (float* buffer : {slot.input, slot.normalized, slot.hidden}) CHECK(hipFree(buffer));
  for (float* buffer : {slot.sent, slot.received}) CHECK(hipHostFree(buffer));
}

static void submit(Slot& slot, int step, hipStream_t upload, hipStream_t compute) {
  for (int i = 0; i < kBatch; ++i) slot.sent[i] = (i + step % 256) % 256;

  CHECK(hipMemcpyAsync(slot.input, slot.sent, kBatchBytes, hipMemcpyHostToDevice, upload));
  prepare::normalize<<<kBatch / kBlock, kBlock, 0, upload>>>(slot.input, slot.normalized, 127.5f,
                                                             74.0f);
  CHECK(hipGetLastError());
  CHECK(hipEventRecord(slot.prepared, upload));

  CHECK(hipStreamWaitEvent(compute, slot.prepared, 0));
  CHECK(hipGraphLaunch(slot.model, compute));
  CHECK(hipMemcpyAsync(slot.received, slot.input, kBatchBytes, hipMemcpyDeviceToHost, compute));
  CHECK(hipEventRecord(slot.finished, compute));
  slot.busy = true;
}

// Waits for the slot's step, if it has one, and counts the values that came back as they were sent.
static long long collect(Slot& slot) {
  if (!slot.busy) return 0;
  CHECK(hipEventSynchronize(slot.finished));
  slot.busy = false;
  int intact = 0;
  for (int i = 0; i < kBatch; ++i) intact += slot.received[i] == slot.sent[i];
  return intact;
}

int main(int argc, char** argv) {
  const int steps = argc > 1 ? std::atoi(argv[1]) : 8;
  if (argc > 2 || steps < 1) {
    std::fprintf(stderr, "usage: %s [STEPS]\n", argv[0]);
    return 2;
  }

  hipStream_t upload, compute;
  CHECK(hipStreamCreate(&upload));
  CHECK(hipStreamCreate(&compute));
  unsigned* bins;
  CHECK(hipMalloc(&bins, kBins * sizeof *bins));
  CHECK(hipMemsetAsync(bins, 0, kBins * sizeof *bins, compute));
  CHECK(hipStreamSynchronize(compute));
  Slot slots[] = {create_slot(bins, compute), create_slot(bins, compute)};

  long long intact = 0;
  for (int step = 0; step < steps; ++step) {
    Slot& slot = slots[step % 2];
    intact += collect(slot);
    submit(slot, step, upload, compute);
  }
  for (Slot& slot : slots) intact += collect(slot);
  CHECK(hipDeviceSynchronize());

  for (const Slot& slot : slots) destroy_slot(slot);
  CHECK(hipFree(bins));
  CHECK(hipStreamDestroy(upload));
  CHECK(hipStreamDestroy(compute));

  const long long total = static_cast<long long>(steps) * kBatch;
  std::printf("%d steps: %lld of %lld values survived the round trip\n", steps, intact, total);
  return intact == total ? EXIT_SUCCESS : EXIT_FAILURE;
}
