// The calls of NVIDIA's driver that a launch makes. Each launch is written to `last`, and runs nothing.
#include <cuda.h>
#include <stdio.h>

static char last[256];
static int large_clusters;

const char *standinLast(void) { return last; }

CUresult cuFuncSetAttribute(CUfunction f, CUfunction_attribute attribute, int value) {
  if (attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) large_clusters = value;
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *c, CUfunction f, void **params, void **extra) {
  unsigned cluster = 0;
  for (CUlaunchAttribute *a = c->attrs; a < c->attrs + c->numAttrs; a++)
    if (a->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
      cluster = a->value.clusterDim.x * a->value.clusterDim.y * a->value.clusterDim.z;
  snprintf(last, sizeof last, "grid %u %u %u, block %u %u %u, cluster %u, large %d", c->gridDimX, c->gridDimY, c->gridDimZ,
           c->blockDimX, c->blockDimY, c->blockDimZ, cluster, large_clusters);
  return CUDA_SUCCESS;
}
