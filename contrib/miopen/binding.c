//go:build cgo && linux

#include "../internal/conv/binding.h"
#include "api.h"

#define FUNCTIONS(X)                          \
  X(miopenGetErrorString)                     \
  X(miopenCreateWithStream)                   \
  X(miopenDestroy)                            \
  X(miopenCreateTensorDescriptor)             \
  X(miopenSet4dTensorDescriptor)              \
  X(miopenDestroyTensorDescriptor)            \
  X(miopenCreateConvolutionDescriptor)        \
  X(miopenInitConvolutionDescriptor)          \
  X(miopenSetConvolutionGroupCount)           \
  X(miopenDestroyConvolutionDescriptor)       \
  X(miopenConvolutionForwardGetWorkSpaceSize) \
  X(miopenFindConvolutionForwardAlgorithm)    \
  X(miopenConvolutionForward)

static struct { FUNCTIONS(CONV_POINTER) } api;
static const conv_symbol symbols[] = {FUNCTIONS(CONV_SYMBOL)};

static const char *explain(int status) { return api.miopenGetErrorString(status); }

static conv_result open_handle(void **handle, uintptr_t stream) {
  miopenHandle_t created;
  CONV_TRY(miopenCreateWithStream, &created, (miopenAcceleratorQueue_t)stream);
  *handle = created;
  return CONV_OK;
}

static void close_handle(void *handle) { api.miopenDestroy(handle); }

static conv_result describe_tensor(void **slot, bool half, const int sizes[4]) {
  miopenTensorDescriptor_t tensor;
  CONV_TRY(miopenCreateTensorDescriptor, &tensor);
  *slot = tensor;
  CONV_TRY(miopenSet4dTensorDescriptor, tensor, half ? miopenHalf : miopenFloat, CONV_SIZES(sizes));
  return CONV_OK;
}

static conv_result describe(conv_plan *plan, const conv_problem *p) {
  miopenConvolutionDescriptor_t conv;
  CONV_TRY(miopenCreateConvolutionDescriptor, &conv);
  plan->conv = conv;
  // MIOpen's group mode is a plain convolution, so groups are given by their count alone.
  CONV_TRY(miopenInitConvolutionDescriptor, conv, p->transposed ? miopenTranspose : miopenConvolution, CONV_WINDOW(p));
  CONV_TRY(miopenSetConvolutionGroupCount, conv, p->groups);
  conv_result result = describe_tensor(&plan->x, p->half, p->x);
  if (!result.call) result = describe_tensor(&plan->w, p->half, p->w);
  if (!result.call) result = describe_tensor(&plan->y, p->half, p->y);
  return result;
}

static void forget(const conv_plan *plan) {
  if (plan->x) api.miopenDestroyTensorDescriptor(plan->x);
  if (plan->w) api.miopenDestroyTensorDescriptor(plan->w);
  if (plan->y) api.miopenDestroyTensorDescriptor(plan->y);
  if (plan->conv) api.miopenDestroyConvolutionDescriptor(plan->conv);
}

static conv_result search_bytes(const conv_plan *plan, size_t *bytes) {
  CONV_TRY(miopenConvolutionForwardGetWorkSpaceSize, plan->handle, plan->w, plan->x, plan->conv, plan->y, bytes);
  return CONV_OK;
}

static conv_result search(const conv_plan *plan, conv_buffers b, conv_choices *choices) {
  miopenConvAlgoPerf_t found[CONV_MAX_CHOICES];
  CONV_TRY(miopenFindConvolutionForwardAlgorithm, plan->handle, plan->x, (void *)b.x, plan->w, (void *)b.w, plan->conv,
           plan->y, (void *)b.y, CONV_MAX_CHOICES, &choices->count, found, (void *)b.workspace, b.workspace_bytes,
           false);
  for (int i = 0; i < choices->count; i++) {
    choices->algorithm[i] = found[i].fwd_algo;
    choices->workspace_bytes[i] = found[i].memory;
  }
  return CONV_OK;
}

static conv_result forward(const conv_plan *plan, conv_buffers b, int algorithm) {
  const float one = 1, zero = 0;
  CONV_TRY(miopenConvolutionForward, plan->handle, &one, plan->x, (void *)b.x, plan->w, (void *)b.w, plan->conv,
           algorithm, &zero, plan->y, (void *)b.y, (void *)b.workspace, b.workspace_bytes);
  return CONV_OK;
}

const conv_binding trivet_miopen = {
    symbols, sizeof symbols / sizeof *symbols, explain, open_handle, close_handle, describe, forget, search_bytes, search,
    forward,
};
