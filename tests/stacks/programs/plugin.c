// A library whose one frame is called NAME.

__attribute__((noinline, disable_tail_calls)) static void NAME(void (*next)(void)) { next(); }

void call(void (*next)(void)) { NAME(next); }
