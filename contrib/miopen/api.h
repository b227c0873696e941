// The part of MIOpen's C interface that this package calls, so that building needs no ROCm.
// Included after <miopen/miopen.h>, it declares the functions again, and so the compiler checks them.
#pragma once
#include <stdbool.h>
#include <stddef.h>

#ifndef MIOPEN_GUARD_MIOPEN_H_
typedef struct miopenHandle *miopenHandle_t;
typedef struct miopenTensorDescriptor *miopenTensorDescriptor_t;
typedef struct miopenConvolutionDescriptor *miopenConvolutionDescriptor_t;
typedef struct ihipStream_t *miopenAcceleratorQueue_t;

typedef enum { miopenStatusSuccess = 0, miopenStatusInvalidValue = 2, miopenStatusBadParm = 3 } miopenStatus_t;
typedef enum { miopenHalf = 0, miopenFloat = 1 } miopenDataType_t;
typedef enum { miopenConvolution = 0, miopenTranspose = 1 } miopenConvolutionMode_t;
typedef enum {
  miopenConvolutionFwdAlgoGEMM = 0,
  miopenConvolutionFwdAlgoDirect = 1,
  miopenConvolutionFwdAlgoFFT = 2,
  miopenConvolutionFwdAlgoWinograd = 3,
  miopenConvolutionFwdAlgoImplicitGEMM = 5,
} miopenConvFwdAlgorithm_t;

typedef struct {
  miopenConvFwdAlgorithm_t fwd_algo;
  float time;
  size_t memory;
} miopenConvAlgoPerf_t;
#endif

const char *miopenGetErrorString(miopenStatus_t);
miopenStatus_t miopenCreateWithStream(miopenHandle_t *, miopenAcceleratorQueue_t);
miopenStatus_t miopenDestroy(miopenHandle_t);

miopenStatus_t miopenCreateTensorDescriptor(miopenTensorDescriptor_t *);
miopenStatus_t miopenSet4dTensorDescriptor(miopenTensorDescriptor_t, miopenDataType_t, int n, int c, int h, int w);
miopenStatus_t miopenDestroyTensorDescriptor(miopenTensorDescriptor_t);

miopenStatus_t miopenCreateConvolutionDescriptor(miopenConvolutionDescriptor_t *);
miopenStatus_t miopenInitConvolutionDescriptor(miopenConvolutionDescriptor_t, miopenConvolutionMode_t, int pad_h,
                                               int pad_w, int stride_h, int stride_w, int dilation_h, int dilation_w);
miopenStatus_t miopenSetConvolutionGroupCount(miopenConvolutionDescriptor_t, int groups);
miopenStatus_t miopenDestroyConvolutionDescriptor(miopenConvolutionDescriptor_t);

// This one takes w before x; the other two take x first.
miopenStatus_t miopenConvolutionForwardGetWorkSpaceSize(miopenHandle_t, miopenTensorDescriptor_t w_desc,
                                                        miopenTensorDescriptor_t x_desc, miopenConvolutionDescriptor_t,
                                                        miopenTensorDescriptor_t y_desc, size_t *bytes);
miopenStatus_t miopenFindConvolutionForwardAlgorithm(miopenHandle_t, miopenTensorDescriptor_t x_desc, const void *x,
                                                     miopenTensorDescriptor_t w_desc, const void *w,
                                                     miopenConvolutionDescriptor_t, miopenTensorDescriptor_t y_desc,
                                                     void *y, int requested, int *returned, miopenConvAlgoPerf_t *,
                                                     void *workspace, size_t workspace_bytes, bool exhaustive);
miopenStatus_t miopenConvolutionForward(miopenHandle_t, const void *alpha, miopenTensorDescriptor_t x_desc,
                                        const void *x, miopenTensorDescriptor_t w_desc, const void *w,
                                        miopenConvolutionDescriptor_t, miopenConvFwdAlgorithm_t, const void *beta,
                                        miopenTensorDescriptor_t y_desc, void *y, void *workspace,
                                        size_t workspace_bytes);
