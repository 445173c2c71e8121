// Real RCCL on two GPUs: `job SCENE`. With RANK set it is one of two processes, else both ranks.
#include <hip/hip_runtime.h>
#include <rccl/rccl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#include "../../check.h"

constexpr int RANKS = 2;
constexpr int STEPS = 12;

struct Rank {
  int number;
  ncclComm_t comm;
  hipStream_t stream;
  char *in, *out;
};

__global__ void compute() {}

// The ranks meet through a file, which is renamed into place whole.
static ncclUniqueId shared_id(int rank) {
  ncclUniqueId id;
  if (rank == 0) {
    CHECK(ncclGetUniqueId(&id));
    FILE* file = fopen("id.draft", "wb");
    CHECK(fwrite(&id, sizeof id, 1, file) != 1 || fclose(file) || rename("id.draft", "id"));
    return id;
  }
  while (access("id", F_OK) != 0) usleep(10000);
  CHECK(fread(&id, sizeof id, 1, fopen("id", "rb")) != 1);
  return id;
}

static std::vector<Rank> join() {
  std::vector<Rank> ranks;
  if (const char* own = getenv("RANK")) {
    Rank& rank = ranks.emplace_back(Rank{atoi(own), {}, {}, {}, {}});
    CHECK(hipSetDevice(rank.number));
    CHECK(ncclCommInitRank(&rank.comm, RANKS, shared_id(rank.number), rank.number));
  } else {
    ncclComm_t comms[RANKS];
    CHECK(ncclCommInitAll(comms, RANKS, nullptr));
    for (int number = 0; number < RANKS; ++number)
      ranks.push_back({number, comms[number], {}, {}, {}});
  }
  for (Rank& rank : ranks) {
    CHECK(hipSetDevice(rank.number));
    CHECK(hipStreamCreate(&rank.stream));
    CHECK(hipMalloc(&rank.in, 16 << 20));
    CHECK(hipMalloc(&rank.out, 16 << 20));
  }
  return ranks;
}

static void all_reduce(Rank& r, size_t count, ncclDataType_t type = ncclFloat) {
  CHECK(ncclAllReduce(r.in, r.out, count, type, ncclSum, r.comm, r.stream));
}

// One thread launches for all its ranks, so that each kernel's operations follow another's launch.
static void kinds(std::vector<Rank>& ranks) {
  auto together = [&](auto launch) {
    CHECK(ncclGroupStart());
    for (Rank& rank : ranks) launch(rank);
    CHECK(ncclGroupEnd());
  };
  auto transfer = [](Rank& r) {
    CHECK(r.number == 0 ? ncclSend(r.in, 700, ncclInt32, 1, r.comm, r.stream)
                        : ncclRecv(r.out, 700, ncclInt32, 0, r.comm, r.stream));
  };
  together([](Rank& r) { all_reduce(r, 1 << 20); });
  together([](Rank& r) { all_reduce(r, 100, ncclUint8); });
  together([](Rank& r) { CHECK(ncclAllGather(r.in, r.out, 3000, ncclHalf, r.comm, r.stream)); });
  together([](Rank& r) {
    CHECK(ncclReduceScatter(r.in, r.out, 500, ncclDouble, ncclSum, r.comm, r.stream));
  });
  together([](Rank& r) { CHECK(ncclBroadcast(r.in, r.out, 64, ncclInt64, 1, r.comm, r.stream)); });
  together([](Rank& r) {
    CHECK(ncclReduce(r.in, r.out, 10, ncclBfloat16, ncclSum, 0, r.comm, r.stream));
  });
  together(transfer);
  together(transfer);
  together([](Rank& r) { all_reduce(r, 256), all_reduce(r, 256); });
  together([](Rank& r) { CHECK(ncclAllToAll(r.in, r.out, 50, ncclFloat, r.comm, r.stream)); });

  for (Rank& rank : ranks) CHECK(hipStreamBeginCapture(rank.stream, hipStreamCaptureModeRelaxed));
  together([](Rank& r) { all_reduce(r, 11); });
  std::vector<hipGraph_t> graphs(ranks.size());
  std::vector<hipGraphExec_t> executables(ranks.size());
  for (size_t i = 0; i < ranks.size(); ++i) CHECK(hipStreamEndCapture(ranks[i].stream, &graphs[i]));
  for (size_t i = 0; i < ranks.size(); ++i) {
    size_t nodes;
    CHECK(hipSetDevice(ranks[i].number));
    CHECK(hipGraphGetNodes(graphs[i], nullptr, &nodes));
    printf("the graph has %zu nodes\n", nodes);
    CHECK(hipGraphInstantiate(&executables[i], graphs[i], nullptr, nullptr, 0));
    CHECK(hipGraphLaunch(executables[i], ranks[i].stream));
  }
  for (Rank& rank : ranks) CHECK(hipStreamSynchronize(rank.stream));
  together([](Rank& r) { all_reduce(r, 12); });
  for (Rank& rank : ranks) CHECK(hipStreamSynchronize(rank.stream));
  puts("waited for all");
  fflush(stdout);
  for (hipGraphExec_t executable : executables) CHECK(hipGraphExecDestroy(executable));
  for (hipGraph_t graph : graphs) CHECK(hipGraphDestroy(graph));
}

[[gnu::noinline]] static void load_batch() { CHECK(usleep(40000)); }

[[gnu::noinline]] static void write_checkpoint() {
  puts("stuck");
  fflush(stdout);
  for (;;) pause();
}

static void train(Rank& rank, const std::string& scene) {
  CHECK(hipSetDevice(rank.number));
  for (int step = 0; step < STEPS; ++step) {
    const bool is_faulty = rank.number == 1 && step == 5;
    if (scene == "late" && rank.number == 1) load_batch();
    if (scene == "skip" && is_faulty) write_checkpoint();
    compute<<<2000, 1000, 0, rank.stream>>>();
    all_reduce(rank, scene == "mismatch" && is_faulty ? 1000 : 1 << 20);
    CHECK(hipStreamSynchronize(rank.stream));
  }
}

int main(int, char** argv) {
  const std::string scene = argv[1];
  std::vector<Rank> ranks = join();
  if (scene == "kinds") {
    kinds(ranks);
  } else {
    std::vector<std::thread> threads;
    for (Rank& rank : ranks) threads.emplace_back(train, std::ref(rank), scene);
    for (std::thread& thread : threads) thread.join();
  }
  for (Rank& rank : ranks) CHECK(ncclCommDestroy(rank.comm));
  puts("done");
}
