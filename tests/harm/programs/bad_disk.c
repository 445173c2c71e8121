// Preloaded. Writes to the trace tear and fail while the file `full` exists, and hang while `slow`
// does. With `sluggish`, each takes 0.45 s. All three leave the file `hit`.

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_trace(int descriptor) {
  struct stat own, trace;
  return fstat(descriptor, &own) == 0 && stat("out.perfetto-trace", &trace) == 0 &&
         own.st_dev == trace.st_dev && own.st_ino == trace.st_ino;
}

static bool suffers(const char* fault) {
  return access(fault, F_OK) == 0 && close(creat("hit", 0600)) == 0;
}

ssize_t write(int descriptor, const void* bytes, size_t count) {
  if (is_trace(descriptor)) {
    while (suffers("slow")) {
      usleep(5000);
    }
    if (suffers("sluggish")) {
      usleep(450000);
    }
    if (suffers("full")) {
      syscall(SYS_write, descriptor, bytes, count / 2);
      errno = ENOSPC;
      return -1;
    }
  }
  return syscall(SYS_write, descriptor, bytes, count);
}
