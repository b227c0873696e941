// Takes a signal at the bottom of the largest frame, with AMX's tiles in use if asked.
// *result counts the times that its own handler ran, or is -1 if a tile changed.

enum { RT_SIGACTION = 13, GETPID = 39, GETTID = 186, TGKILL = 234, SA_RESTORER = 0x4000000, ROWS = 16, ROW_BYTES = 64 };
enum { OWN_HANDLER = 1, USE_TILES = 2 };

static long sys(long number, long a, long b, long c) {
  register long set_size __asm__("r10") = 8;
  __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(set_size) : "rcx", "r11", "memory");
  return number;
}

static volatile long handled;
static void handler(int signal) { handled++; }
__attribute__((naked)) static void sigreturn(void) { __asm__("mov $15, %eax; syscall"); }

static const struct {
  char palette, reserved[15];
  short row_bytes[16];
  char rows[16];
} config = {.palette = 1, .row_bytes = {ROW_BYTES}, .rows = {ROWS}};

void f(long *result, long signal, long options) {
  volatile char frame[MAX_FRAME], *tile = frame;
  volatile long action[4], old[4]; // no SA_ONSTACK, so the signal's frame goes below this one
  action[0] = (long)handler, action[1] = SA_RESTORER, action[2] = (long)sigreturn, action[3] = 0;
  for (int i = 0; i < ROWS * ROW_BYTES; i++) tile[i] = i % 127;
  if (options & OWN_HANDLER) sys(RT_SIGACTION, signal, (long)action, (long)old);
  if (options & USE_TILES)
    __asm__ volatile("ldtilecfg %0; tileloadd (%1,%2), %%tmm0" ::"m"(config), "r"(tile), "r"((long)ROW_BYTES) : "memory");

  sys(TGKILL, sys(GETPID, 0, 0, 0), sys(GETTID, 0, 0, 0), signal);

  if (options & USE_TILES) __asm__ volatile("tilestored %%tmm0, (%0,%1); tilerelease" ::"r"(tile), "r"((long)ROW_BYTES) : "memory");
  if (options & OWN_HANDLER) sys(RT_SIGACTION, signal, (long)old, 0);
  *result = handled;
  for (int i = 0; i < ROWS * ROW_BYTES; i++)
    if (tile[i] != i % 127) *result = -1;
}
