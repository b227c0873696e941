// A stand-in for libMIOpen, written from its documentation. It computes real convolutions in the memory of the
// stand-in HIP runtime, and refuses whatever the documentation does not allow.
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "../api.h"

// What tests set and read.
void *(*standinMemory)(const void *pointer, size_t size, miopenAcceleratorQueue_t);
int standinIdle; // makes a forward call return at once, so that only its caller is timed
atomic_int standinSearches, standinHandles, standinDescriptors, standinAlgorithm;

struct miopenTensorDescriptor {
  miopenDataType_t type;
  int n, c, h, w;
};

struct miopenConvolutionDescriptor {
  miopenConvolutionMode_t mode;
  int pad[2], stride[2], dilation[2], groups;
};

typedef struct {
  struct miopenTensorDescriptor x, w, y;
  struct miopenConvolutionDescriptor conv;
} problem;

struct miopenHandle {
  miopenAcceleratorQueue_t stream;
  atomic_int users; // a handle is for one thread at a time
  problem *found;
  int found_count;
};

#define REQUIRE(condition) \
  if (!(condition)) return miopenStatusBadParm

const char *miopenGetErrorString(miopenStatus_t status) {
  return status == miopenStatusBadParm ? "miopenStatusBadParm" : "miopenStatusInvalidValue";
}

miopenStatus_t miopenCreateWithStream(miopenHandle_t *handle, miopenAcceleratorQueue_t stream) {
  *handle = calloc(1, sizeof **handle);
  (*handle)->stream = stream;
  standinHandles++;
  return miopenStatusSuccess;
}

miopenStatus_t miopenDestroy(miopenHandle_t handle) {
  free(handle->found);
  free(handle);
  standinHandles--;
  return miopenStatusSuccess;
}

static void *new_descriptor(size_t size) {
  standinDescriptors++;
  return calloc(1, size);
}

static miopenStatus_t free_descriptor(void *descriptor) {
  standinDescriptors--;
  free(descriptor);
  return miopenStatusSuccess;
}

miopenStatus_t miopenCreateTensorDescriptor(miopenTensorDescriptor_t *tensor) {
  *tensor = new_descriptor(sizeof **tensor);
  return miopenStatusSuccess;
}

miopenStatus_t miopenCreateConvolutionDescriptor(miopenConvolutionDescriptor_t *conv) {
  *conv = new_descriptor(sizeof **conv);
  return miopenStatusSuccess;
}

miopenStatus_t miopenDestroyTensorDescriptor(miopenTensorDescriptor_t tensor) { return free_descriptor(tensor); }
miopenStatus_t miopenDestroyConvolutionDescriptor(miopenConvolutionDescriptor_t conv) { return free_descriptor(conv); }

miopenStatus_t miopenSet4dTensorDescriptor(miopenTensorDescriptor_t tensor, miopenDataType_t type, int n, int c, int h,
                                           int w) {
  REQUIRE((type == miopenHalf || type == miopenFloat) && n > 0 && c > 0 && h > 0 && w > 0);
  *tensor = (struct miopenTensorDescriptor){type, n, c, h, w};
  return miopenStatusSuccess;
}

// This resets the group count. Modes 2 and 3, group and depthwise, are plain convolutions.
miopenStatus_t miopenInitConvolutionDescriptor(miopenConvolutionDescriptor_t conv, miopenConvolutionMode_t mode,
                                               int pad_h, int pad_w, int stride_h, int stride_w, int dilation_h,
                                               int dilation_w) {
  REQUIRE(mode <= 3 && pad_h >= 0 && pad_w >= 0 && stride_h > 0 && stride_w > 0 && dilation_h > 0 && dilation_w > 0);
  *conv = (struct miopenConvolutionDescriptor){mode, {pad_h, pad_w}, {stride_h, stride_w}, {dilation_h, dilation_w}, 1};
  return miopenStatusSuccess;
}

miopenStatus_t miopenSetConvolutionGroupCount(miopenConvolutionDescriptor_t conv, int groups) {
  REQUIRE(conv->groups > 0 && groups > 0);
  conv->groups = groups;
  return miopenStatusSuccess;
}

static int output_size(const problem *p, int axis, int input, int kernel) {
  int reach = p->conv.dilation[axis] * (kernel - 1) + 1 - 2 * p->conv.pad[axis], stride = p->conv.stride[axis];
  return p->conv.mode == miopenTranspose ? stride * (input - 1) + reach : (input - reach) / stride + 1;
}

static bool agrees(const problem *p) {
  // A transposed convolution's filter is that of the convolution from y to x.
  bool transposed = p->conv.mode == miopenTranspose;
  int groups = p->conv.groups, from = transposed ? p->y.c : p->x.c, to = transposed ? p->x.c : p->y.c;
  return groups > 0 && p->x.n > 0 && p->x.n == p->y.n && p->x.type == p->w.type && p->x.type == p->y.type &&
         p->w.n == to && to % groups == 0 && p->w.c * groups == from &&
         p->y.h == output_size(p, 0, p->x.h, p->w.h) && p->y.w == output_size(p, 1, p->x.w, p->w.w);
}

static size_t count(const struct miopenTensorDescriptor *t) { return (size_t)t->n * t->c * t->h * t->w; }
static size_t bytes(const struct miopenTensorDescriptor *t) { return count(t) * (t->type == miopenHalf ? 2 : 4); }

// Lists the algorithms, fastest first. The last needs the most workspace.
static int algorithms(const problem *p, miopenConvAlgoPerf_t list[3]) {
  int n = 0;
  if (p->conv.groups == 1) list[n++] = (miopenConvAlgoPerf_t){miopenConvolutionFwdAlgoImplicitGEMM, 1, bytes(&p->y)};
  list[n++] = (miopenConvAlgoPerf_t){miopenConvolutionFwdAlgoDirect, 2, 0};
  list[n++] = (miopenConvAlgoPerf_t){miopenConvolutionFwdAlgoGEMM, 3, bytes(&p->y) * (1 + p->w.h * p->w.w)};
  return n;
}

static float element(const struct miopenTensorDescriptor *t, const void *data, int n, int c, int h, int w) {
  size_t at = (((size_t)n * t->c + c) * t->h + h) * t->w + w;
  return t->type == miopenHalf ? ((const _Float16 *)data)[at] : ((const float *)data)[at];
}

// Returns the place in x that a tap reads for a place in y, or -1.
static int source(const problem *p, int axis, int place, int tap, int size) {
  int stride = p->conv.stride[axis], shift = tap * p->conv.dilation[axis] - p->conv.pad[axis];
  int at = place * stride + shift;
  if (p->conv.mode == miopenTranspose) at = (place - shift) % stride ? -1 : (place - shift) / stride;
  return at >= 0 && at < size ? at : -1;
}

static float convolve(const problem *p, const void *x, const void *w, int n, int k, int i, int j) {
  int channels = p->x.c / p->conv.groups, filters = p->y.c / p->conv.groups, first = k / filters * channels;
  float sum = 0;
  for (int c = 0; c < channels; c++)
    for (int r = 0; r < p->w.h; r++)
      for (int s = 0; s < p->w.w; s++) {
        int row = source(p, 0, i, r, p->x.h), column = source(p, 1, j, s, p->x.w);
        if (row < 0 || column < 0) continue;
        float weight = p->conv.mode == miopenTranspose ? element(&p->w, w, first + c, k % filters, r, s)
                                                       : element(&p->w, w, k, c, r, s);
        sum += weight * element(&p->x, x, n, first + c, row, column);
      }
  return sum;
}

// Every buffer must be device memory of the handle's device, and that device the thread's current one.
// A search leaves rubbish in y, and any call leaves it in the workspace.
static miopenStatus_t run(miopenHandle_t handle, const problem *p, const void *x, const void *w, void *y,
                          void *workspace, size_t workspace_bytes, bool search) {
  x = standinMemory(x, bytes(&p->x), handle->stream);
  w = standinMemory(w, bytes(&p->w), handle->stream);
  y = standinMemory(y, bytes(&p->y), handle->stream);
  REQUIRE(x && w && y);
  if (workspace_bytes) {
    REQUIRE(workspace = standinMemory(workspace, workspace_bytes, handle->stream));
    memset(workspace, 0xff, workspace_bytes);
  }
  memset(y, 0xff, bytes(&p->y));
  for (size_t at = 0, pixels = p->y.h * p->y.w; !search && at < count(&p->y); at++) {
    float sum = convolve(p, x, w, at / pixels / p->y.c, at / pixels % p->y.c, at % pixels / p->y.w, at % p->y.w);
    if (p->y.type == miopenHalf) ((_Float16 *)y)[at] = sum;
    else ((float *)y)[at] = sum;
  }
  return miopenStatusSuccess;
}

static void leave(miopenHandle_t *handle) { (*handle)->users--; }

#define ENTER(handle)                                              \
  __attribute__((cleanup(leave))) miopenHandle_t entered = handle; \
  REQUIRE(entered->users++ == 0)

miopenStatus_t miopenConvolutionForwardGetWorkSpaceSize(miopenHandle_t handle, miopenTensorDescriptor_t w_desc,
                                                        miopenTensorDescriptor_t x_desc,
                                                        miopenConvolutionDescriptor_t conv,
                                                        miopenTensorDescriptor_t y_desc, size_t *workspace_bytes) {
  ENTER(handle);
  problem p = {*x_desc, *w_desc, *y_desc, *conv};
  REQUIRE(agrees(&p));
  miopenConvAlgoPerf_t list[3];
  *workspace_bytes = list[algorithms(&p, list) - 1].memory;
  return miopenStatusSuccess;
}

miopenStatus_t miopenFindConvolutionForwardAlgorithm(miopenHandle_t handle, miopenTensorDescriptor_t x_desc,
                                                     const void *x, miopenTensorDescriptor_t w_desc, const void *w,
                                                     miopenConvolutionDescriptor_t conv,
                                                     miopenTensorDescriptor_t y_desc, void *y, int requested,
                                                     int *returned, miopenConvAlgoPerf_t *results, void *workspace,
                                                     size_t workspace_bytes, bool exhaustive) {
  ENTER(handle);
  problem p = {*x_desc, *w_desc, *y_desc, *conv};
  miopenConvAlgoPerf_t list[3];
  int n = algorithms(&p, list);
  REQUIRE(agrees(&p) && requested > 0 && workspace_bytes >= list[n - 1].memory);
  REQUIRE(run(handle, &p, x, w, y, workspace, workspace_bytes, true) == miopenStatusSuccess);
  *returned = requested < n ? requested : n;
  memcpy(results, list, *returned * sizeof *list);
  handle->found = realloc(handle->found, ++handle->found_count * sizeof p);
  handle->found[handle->found_count - 1] = p;
  standinSearches++;
  return miopenStatusSuccess;
}

miopenStatus_t miopenConvolutionForward(miopenHandle_t handle, const void *alpha, miopenTensorDescriptor_t x_desc,
                                        const void *x, miopenTensorDescriptor_t w_desc, const void *w,
                                        miopenConvolutionDescriptor_t conv, miopenConvFwdAlgorithm_t algorithm,
                                        const void *beta, miopenTensorDescriptor_t y_desc, void *y, void *workspace,
                                        size_t workspace_bytes) {
  if (standinIdle) return miopenStatusSuccess;
  ENTER(handle);
  problem p = {*x_desc, *w_desc, *y_desc, *conv};
  REQUIRE(agrees(&p) && *(const float *)alpha == 1 && *(const float *)beta == 0);
  bool found = false;
  for (int i = 0; i < handle->found_count; i++) found |= !memcmp(&handle->found[i], &p, sizeof p);
  miopenConvAlgoPerf_t list[3];
  for (int i = 0, n = algorithms(&p, list); found && i < n; i++) {
    if (list[i].fwd_algo != algorithm) continue;
    REQUIRE(workspace_bytes >= list[i].memory);
    standinAlgorithm = algorithm;
    return run(handle, &p, x, w, y, workspace, workspace_bytes, false);
  }
  return miopenStatusInvalidValue;
}
