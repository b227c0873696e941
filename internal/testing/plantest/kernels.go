package plantest

// kernels is written by hand, so that the runtime's tests do not depend on the compiler.
const kernels = `
enum { chunk = 256 };
#define EACH(i, n) for (long i = task * chunk; i < (n) && i < (task + 1) * chunk; i++)

/* y = x * scale[0] + 1, by way of local memory */
void affine(const long *args, long task, char *local) {
  const float *x = (const float *)args[0], *scale = (const float *)args[1];
  volatile float *y = (float *)args[2], *tile = (float *)local;
  EACH(i, args[3]) tile[i % chunk] = x[i] * scale[0];
  EACH(i, args[3]) y[i] = tile[i % chunk] + 1;
}

/* y = x backwards, so each task reads what another wrote in the step before */
void reverse(const long *args, long task, char *local) {
  const float *x = (const float *)args[0];
  float *y = (float *)args[1];
  EACH(i, args[2]) y[i] = x[args[2] - 1 - i];
}

/* y = table[index], with a fault if an index is out of range */
void gather(const long *args, long task, char *local) {
  const float *table = (const float *)args[0];
  const long *index = (const long *)args[2];
  float *y = (float *)args[3];
  EACH(i, args[4]) {
    if (index[i] < 0 || index[i] >= args[1]) *(volatile int *)args[5] = 1;
    else y[i] = table[index[i]];
  }
}

/* each task waits for about x[0] cycles, and then counts itself */
void spin(const long *args, long task, char *local) {
  for (long i = *(const long *)args[0]; i > 0; i--) __asm__ volatile("");
  ((long *)args[1])[task]++;
}
`
