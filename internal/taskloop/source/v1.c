
/* The task loop. Each thread of a run calls it once, and walks every step.
 *
 * Tasks are numbered on from step to step and from run to run, so no counter is ever reset, and a thread
 * that arrives late, even during a later run, finds nothing left to claim. A thread starts on its own
 * contiguous share of a step, which keeps a tensor's parts in the same caches, and then helps with the rest.
 * Only thread 0 has to be there. */

struct trivet_counter {
  long value;
  long padding[15];
};

struct trivet_step {
  void (*kernel)(const long *args, long task, char *local);
  long tasks;
  long arg_count;
  long args[];
};

struct trivet_table {
  long step_count;
  long steps;  /* where the first step is, in words from the table's start */
  int *status; /* not zero: skip the remaining tasks */
  int *wanted; /* how many callers are waiting for a helper's thread */
  long padding[12];
  struct trivet_counter done;     /* how many tasks have finished */
  struct trivet_counter released; /* the end of the last finished step; waiting threads read only this */
  struct trivet_counter shares[]; /* the next task in each thread's share, unless it is below the share */
};

#if defined(__x86_64__)
static inline void trivet_pause(void) { __asm__ volatile("pause"); }
static inline void trivet_syscall(long number, const void *arg) {
  __asm__ volatile("syscall" : "+a"(number) : "D"(arg), "S"(0L) : "rcx", "r11", "memory");
}
enum { trivet_sched_yield = 24, trivet_nanosleep = 35 };
#elif defined(__aarch64__)
static inline void trivet_pause(void) { __asm__ volatile("isb"); }
static inline void trivet_syscall(long number, const void *arg) {
  register long x8 __asm__("x8") = number;
  register const void *x0 __asm__("x0") = arg;
  register long x1 __asm__("x1") = 0;
  __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1) : "memory");
}
enum { trivet_sched_yield = 124, trivet_nanosleep = 101 };
#else
#error "Trivet's CPU code runs on x86-64 and arm64"
#endif

/* Waits a little: longer, and more politely, the more often it has been tried. */
static void trivet_back_off(long tries) {
  static const long nap[2] = {0, 50000};
  if (tries < 2048) trivet_pause();
  else if (tries < 8192) trivet_syscall(trivet_sched_yield, 0);
  else trivet_syscall(trivet_nanosleep, nap);
}

/* Reports whether this thread is a helper that has just agreed to make way for a caller. */
static inline int trivet_gives_way(struct trivet_table *table, long thread) {
  int wanted = thread ? __atomic_load_n(table->wanted, __ATOMIC_RELAXED) : 0;
  return wanted > 0 &&
         __atomic_compare_exchange_n(table->wanted, &wanted, wanted - 1, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

static inline int trivet_is_released(struct trivet_table *table, long end) {
  return __atomic_load_n(&table->released.value, __ATOMIC_ACQUIRE) >= end;
}

/* Returns the next task of the share [low, high), or -1. */
static inline long trivet_claim(long *next, long low, long high) {
  long seen = __atomic_load_n(next, __ATOMIC_RELAXED);
  for (;;) {
    long task = seen > low ? seen : low;
    if (task >= high) return -1;
    if (__atomic_compare_exchange_n(next, &seen, task + 1, 1, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) return task;
  }
}

/* Works on a step whose tasks are numbered from first until it is finished. Returns 0 if the thread gave way. */
static int trivet_share_step(struct trivet_table *table, const struct trivet_step *step, long first, long thread,
                             long threads, char *local) {
  const long end = first + step->tasks, each = step->tasks / threads, extra = step->tasks % threads;
  if (thread >= step->tasks) /* with no share, leave the owners a moment to start */
    for (int i = 0; i < 32 && !trivet_is_released(table, end); i++) trivet_pause();

  for (long visited = 0, owner = thread; visited < threads && !trivet_is_released(table, end); visited++) {
    const long low = first + owner * each + (owner < extra ? owner : extra), high = low + each + (owner < extra);
    long finished = 0, task;
    int leaving = 0;
    while (!leaving && (task = trivet_claim(&table->shares[owner].value, low, high)) >= 0) {
      if (!__atomic_load_n(table->status, __ATOMIC_RELAXED)) step->kernel(step->args, task - first, local);
      finished++;
      leaving = trivet_gives_way(table, thread);
    }
    if (finished && __atomic_add_fetch(&table->done.value, finished, __ATOMIC_ACQ_REL) == end)
      __atomic_store_n(&table->released.value, end, __ATOMIC_RELEASE);
    if (leaving) return 0;
    if (++owner == threads) owner = 0;
  }

  for (long tries = 0; !trivet_is_released(table, end); tries++) {
    if (trivet_gives_way(table, thread)) return 0;
    trivet_back_off(tries);
  }
  return 1;
}

/* Returns 1 when the run is over, or 0 if the thread gave way. A run with one thread numbers no tasks. */
__attribute__((visibility("default"))) long trivet_run_v1(struct trivet_table *table, long first, long thread,
                                                          long threads, char *local) {
  const struct trivet_step *step = (const struct trivet_step *)((const long *)table + table->steps);
  for (long i = 0; i < table->step_count; i++) {
    if (threads == 1) {
      for (long task = 0; task < step->tasks && !__atomic_load_n(table->status, __ATOMIC_RELAXED); task++)
        step->kernel(step->args, task, local);
    } else if (!trivet_share_step(table, step, first, thread, threads, local)) {
      return 0;
    }
    first += step->tasks;
    step = (const struct trivet_step *)(step->args + step->arg_count);
  }
  return 1;
}
