// What a vendor's convolution library looks like to Go. Each contrib package fills in one conv_binding.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// call is the library function that failed, or null on success.
typedef struct {
  const char *call;
  int status;
} conv_result;

// Pairs are height, then width; x, w and y are the sizes of NCHW arrays.
typedef struct {
  bool transposed, half;
  int groups, padding[2], stride[2], dilation[2], x[4], w[4], y[4];
} conv_problem;

typedef struct {
  uintptr_t x, w, y, workspace;
  size_t workspace_bytes;
} conv_buffers;

enum { CONV_MAX_CHOICES = 16 };

// Algorithms that can run a problem, fastest first.
typedef struct {
  int count, algorithm[CONV_MAX_CHOICES];
  size_t workspace_bytes[CONV_MAX_CHOICES];
} conv_choices;

// A problem as the library knows it: the handle that it runs on, and its descriptors.
typedef struct {
  void *handle, *x, *w, *y, *conv;
  bool transposed;
} conv_plan;

typedef struct {
  const char *name;
  void **address;
} conv_symbol;

typedef struct {
  const conv_symbol *symbols; // Go fills in their addresses before any call
  int symbol_count;
  const char *(*explain)(int status);
  // open may set *handle even if it fails, and describe a plan's descriptors: they are still to be released.
  conv_result (*open)(void **handle, uintptr_t stream);
  void (*close)(void *handle);
  conv_result (*describe)(conv_plan *, const conv_problem *);
  void (*forget)(const conv_plan *);
  // search_bytes gives the workspace that search should have. search overwrites y.
  conv_result (*search_bytes)(const conv_plan *, size_t *);
  conv_result (*search)(const conv_plan *, conv_buffers, conv_choices *);
  conv_result (*forward)(const conv_plan *, conv_buffers, int algorithm);
} conv_binding;

// A binding lists the functions that it needs in a macro, and applies these two to it.
#define CONV_POINTER(function) __typeof__(function) *function;
#define CONV_SYMBOL(function) {#function, (void **)&api.function},

#define CONV_OK ((conv_result){0})
#define CONV_TRY(function, ...)                          \
  do {                                                   \
    int status = api.function(__VA_ARGS__);              \
    if (status) return (conv_result){#function, status}; \
  } while (0)
#define CONV_SIZES(sizes) sizes[0], sizes[1], sizes[2], sizes[3]
#define CONV_WINDOW(p) p->padding[0], p->padding[1], p->stride[0], p->stride[1], p->dilation[0], p->dilation[1]
