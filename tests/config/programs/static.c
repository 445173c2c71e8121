// A whole program with no C library, to be linked statically. It is never run.

void _start(void) { __builtin_trap(); }
