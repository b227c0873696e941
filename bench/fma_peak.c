// Prints one core's peak float32 GFLOP/s: independent chains of fused multiply-adds, held in registers.
#include <stdio.h>
#include <time.h>

#if defined(__AVX512F__)
enum { LANES = 16 };
#elif defined(__AVX__)
enum { LANES = 8 };
#else
enum { LANES = 4 };
#endif
// Twelve chains cover the latency of two FMA units, and fit in sixteen registers.
enum { CHAINS = 12, STEPS = 1 << 19, ROUNDS = 100 };
typedef float vector __attribute__((vector_size(LANES * sizeof(float))));

// Volatile, so that the compiler can neither fold the loop nor drop it.
static volatile vector factor, sink;

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec + t.tv_nsec * 1e-9;
}

int main(void) {
  double best = 1e9;
  for (int round = 0; round < ROUNDS; round++) {
    double start = now();
    vector scale = factor, sums[CHAINS];
#pragma GCC unroll CHAINS
    for (int chain = 0; chain < CHAINS; chain++) sums[chain] = factor;
    for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll CHAINS
      for (int chain = 0; chain < CHAINS; chain++) sums[chain] = sums[chain] * scale + scale;
    }
#pragma GCC unroll CHAINS
    for (int chain = 0; chain < CHAINS; chain++) sink = sums[chain];
    double took = now() - start;
    if (took < best) best = took;
  }
  printf("%f\n", 2.0 * LANES * CHAINS * STEPS / best / 1e9);
}
