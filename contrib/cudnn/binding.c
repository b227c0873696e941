//go:build cgo && linux

#include "../internal/conv/binding.h"
#include "api.h"

#define FUNCTIONS(X)                              \
  X(cudnnGetErrorString)                          \
  X(cudnnCreate)                                  \
  X(cudnnSetStream)                               \
  X(cudnnDestroy)                                 \
  X(cudnnCreateTensorDescriptor)                  \
  X(cudnnSetTensor4dDescriptor)                   \
  X(cudnnDestroyTensorDescriptor)                 \
  X(cudnnCreateFilterDescriptor)                  \
  X(cudnnSetFilter4dDescriptor)                   \
  X(cudnnDestroyFilterDescriptor)                 \
  X(cudnnCreateConvolutionDescriptor)             \
  X(cudnnSetConvolution2dDescriptor)              \
  X(cudnnSetConvolutionGroupCount)                \
  X(cudnnSetConvolutionMathType)                  \
  X(cudnnDestroyConvolutionDescriptor)            \
  X(cudnnGetConvolutionForwardWorkspaceSize)      \
  X(cudnnFindConvolutionForwardAlgorithmEx)       \
  X(cudnnConvolutionForward)                      \
  X(cudnnGetConvolutionBackwardDataWorkspaceSize) \
  X(cudnnFindConvolutionBackwardDataAlgorithmEx)  \
  X(cudnnConvolutionBackwardData)

static struct { FUNCTIONS(CONV_POINTER) } api;
static const conv_symbol symbols[] = {FUNCTIONS(CONV_SYMBOL)};

// The FFT algorithms can ask for gigabytes, and seldom win.
enum { MAX_WORKSPACE_BYTES = 256 << 20 };

static const char *explain(int status) { return api.cudnnGetErrorString(status); }

static conv_result open_handle(void **handle, uintptr_t stream) {
  cudnnHandle_t created;
  CONV_TRY(cudnnCreate, &created);
  *handle = created;
  CONV_TRY(cudnnSetStream, created, (cudaStream_t)stream);
  return CONV_OK;
}

static void close_handle(void *handle) { api.cudnnDestroy(handle); }

static conv_result describe_tensor(void **slot, cudnnDataType_t type, const int sizes[4]) {
  cudnnTensorDescriptor_t tensor;
  CONV_TRY(cudnnCreateTensorDescriptor, &tensor);
  *slot = tensor;
  CONV_TRY(cudnnSetTensor4dDescriptor, tensor, CUDNN_TENSOR_NCHW, type, CONV_SIZES(sizes));
  return CONV_OK;
}

static conv_result describe(conv_plan *plan, const conv_problem *p) {
  cudnnConvolutionDescriptor_t conv;
  CONV_TRY(cudnnCreateConvolutionDescriptor, &conv);
  plan->conv = conv;
  CONV_TRY(cudnnSetConvolution2dDescriptor, conv, CONV_WINDOW(p), CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
  CONV_TRY(cudnnSetConvolutionGroupCount, conv, p->groups);
  // By default cuDNN would round float32 operands to tf32.
  CONV_TRY(cudnnSetConvolutionMathType, conv, p->half ? CUDNN_TENSOR_OP_MATH : CUDNN_FMA_MATH);

  cudnnDataType_t type = p->half ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT;
  cudnnFilterDescriptor_t filter;
  CONV_TRY(cudnnCreateFilterDescriptor, &filter);
  plan->w = filter;
  CONV_TRY(cudnnSetFilter4dDescriptor, filter, type, CUDNN_TENSOR_NCHW, CONV_SIZES(p->w));
  conv_result result = describe_tensor(&plan->x, type, p->x);
  return result.call ? result : describe_tensor(&plan->y, type, p->y);
}

static void forget(const conv_plan *plan) {
  if (plan->x) api.cudnnDestroyTensorDescriptor(plan->x);
  if (plan->y) api.cudnnDestroyTensorDescriptor(plan->y);
  if (plan->w) api.cudnnDestroyFilterDescriptor(plan->w);
  if (plan->conv) api.cudnnDestroyConvolutionDescriptor(plan->conv);
}

// fits reports whether the algorithm can run the plan within the limit, and gives its workspace.
static bool fits(const conv_plan *p, int algorithm, size_t *bytes) {
  cudnnStatus_t status =
      p->transposed
          ? api.cudnnGetConvolutionBackwardDataWorkspaceSize(p->handle, p->w, p->x, p->conv, p->y, algorithm, bytes)
          : api.cudnnGetConvolutionForwardWorkspaceSize(p->handle, p->x, p->w, p->conv, p->y, algorithm, bytes);
  return status == CUDNN_STATUS_SUCCESS && *bytes <= MAX_WORKSPACE_BYTES;
}

static conv_result search_bytes(const conv_plan *plan, size_t *largest) {
  int count = plan->transposed ? (int)CUDNN_CONVOLUTION_BWD_DATA_ALGO_COUNT : (int)CUDNN_CONVOLUTION_FWD_ALGO_COUNT;
  size_t bytes;
  *largest = 0;
  for (int algorithm = 0; algorithm < count; algorithm++)
    if (fits(plan, algorithm, &bytes) && bytes > *largest) *largest = bytes;
  return CONV_OK;
}

// The search tries each algorithm in several math types. Only the plan's own is ever run, so its workspace is asked for again.
static void offer(const conv_plan *plan, conv_choices *choices, int algorithm, cudnnStatus_t status) {
  for (int i = 0; i < choices->count; i++)
    if (choices->algorithm[i] == algorithm) return;
  if (status == CUDNN_STATUS_SUCCESS && fits(plan, algorithm, &choices->workspace_bytes[choices->count]))
    choices->algorithm[choices->count++] = algorithm;
}

static conv_result search(const conv_plan *p, conv_buffers b, conv_choices *choices) {
  void *x = (void *)b.x, *w = (void *)b.w, *y = (void *)b.y, *workspace = (void *)b.workspace;
  int count;
  if (p->transposed) {
    cudnnConvolutionBwdDataAlgoPerf_t found[CONV_MAX_CHOICES];
    CONV_TRY(cudnnFindConvolutionBackwardDataAlgorithmEx, p->handle, p->w, w, p->x, x, p->conv, p->y, y,
             CONV_MAX_CHOICES, &count, found, workspace, b.workspace_bytes);
    for (int i = 0; i < count; i++) offer(p, choices, found[i].algo, found[i].status);
  } else {
    cudnnConvolutionFwdAlgoPerf_t found[CONV_MAX_CHOICES];
    CONV_TRY(cudnnFindConvolutionForwardAlgorithmEx, p->handle, p->x, x, p->w, w, p->conv, p->y, y, CONV_MAX_CHOICES,
             &count, found, workspace, b.workspace_bytes);
    for (int i = 0; i < count; i++) offer(p, choices, found[i].algo, found[i].status);
  }
  return CONV_OK;
}

static conv_result forward(const conv_plan *p, conv_buffers b, int algorithm) {
  void *x = (void *)b.x, *w = (void *)b.w, *y = (void *)b.y, *workspace = (void *)b.workspace;
  const float one = 1, zero = 0;
  if (p->transposed)
    CONV_TRY(cudnnConvolutionBackwardData, p->handle, &one, p->w, w, p->x, x, p->conv, algorithm, workspace,
             b.workspace_bytes, &zero, p->y, y);
  else
    CONV_TRY(cudnnConvolutionForward, p->handle, &one, p->x, x, p->w, w, p->conv, algorithm, workspace,
             b.workspace_bytes, &zero, p->y, y);
  return CONV_OK;
}

const conv_binding trivet_cudnn = {
    symbols, sizeof symbols / sizeof *symbols, explain, open_handle, close_handle, describe, forget, search_bytes, search,
    forward,
};
