// y[i] = x[i] + k for i < n; a negative x[i] sets the status word.
extern "C" __attribute__((global)) void shift(long *y, const long *x, long k, long n, int *status) {
  long i = __builtin_amdgcn_workgroup_id_x() * 64L + __builtin_amdgcn_workitem_id_x();
  if (i >= n) return;
  if (x[i] < 0) *status = 1;
  y[i] = x[i] + k;
}
