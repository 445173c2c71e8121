// Offers marker tables to the real rocprofiler-register, and then calls through them. That is what
// happens when a program calls rocprofiler-sdk's roctx through a handle.

#include <stdint.h>
#include <stdio.h>

int rocprofiler_register_library_api_table(const char* name, uint32_t (*import)(void),
                                           uint32_t version, void** tables, uint64_t count,
                                           uint64_t* id);

static uint32_t version(void) { return 10000; }
static int answer_7(const char* text) { return text ? 7 : 0; }
static int answer_8(void) { return 8; }
static uint64_t answer_9(const char* text) { return text ? 9 : 0; }

static struct {
  uint64_t size;
  void (*mark)(const char*);
  int (*push)(const char*);
  int (*pop)(void);
  uint64_t (*start)(const char*);
  void (*stop)(uint64_t);
  void* thread_id;
} core = {.size = sizeof core, .push = answer_7, .pop = answer_8, .start = answer_9};

static uint64_t control[3] = {sizeof control}, names[5] = {sizeof names};

int main(void) {
  void* tables[] = {&core, control, names};
  uint64_t id = 0;
  printf("%d ", rocprofiler_register_library_api_table("nonsense", version, 10000, tables, 3, &id));
  printf("%d ", rocprofiler_register_library_api_table("roctx", version, 10000, tables, 3, &id));
  printf("%lu ", id);
  printf("%d ", core.push("pushed"));
  printf("%d ", core.pop());
  printf("%lu\n", core.start("started"));
  if (core.stop) core.stop(9);
}
