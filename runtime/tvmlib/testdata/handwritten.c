// A library of the classic ABI that calls the runtime by its plain names, as TVM's C backend does.
// BLOB and BLOB_FILE add an import blob. EARLY_FFI and NEEDS make other kinds of library.
#include <stdint.h>
#include <string.h>

typedef struct {
  void* data;
  int32_t device_type, device_id, rank;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *shape, *strides;
  uint64_t offset;
} Tensor;

#ifdef BLOB
__asm__(".section .rodata\n.byte 0\n.globl " BLOB "\n" BLOB ": .incbin \"" BLOB_FILE "\"\n.text");
#endif

#ifdef NEEDS
extern int NEEDS(void);
int needs(void) { return NEEDS(); }
#endif

#ifdef EARLY_FFI

typedef struct { int32_t tag, length; Tensor* tensor; } Any;
void (*__TVMFFIErrorSetRaisedFromCStr)(const char* kind, const char* message);

// As in v0.22, bool is an unsigned integer of one bit.
int __tvm_ffi_set_first(void* self, Any* args, int32_t n, Any* result) {
  if (args[0].tensor->code != 1 || args[0].tensor->bits != 1) {
    __TVMFFIErrorSetRaisedFromCStr("RuntimeError", "mask.dtype is expected to be bool");
    return -1;
  }
  *(char*)args[0].tensor->data = 1;
  return 0;
}

#else

typedef union { int64_t integer; void* pointer; Tensor* tensor; } Value;
typedef struct { void* sync; int32_t tasks; } Env;
#define PACKED(name) int name(Value* args, int* tags, int n, Value* result, int* result_tag, void* resource)

void* __tvm_module_ctx;
const char __tvm_main__[] = "echo";

void TVMAPISetLastError(const char*);
void* TVMBackendAllocWorkspace(int, int, uint64_t, int, int);
int TVMBackendParallelLaunch(int (*)(int, Env*, void*), void*, int);
int TVMBackendParallelBarrier(int, Env*);
int TVMBackendGetFuncFromEnv(void*, const char*, void**);
int TVMFuncCall(void*, Value*, int*, int, Value*, int*);

PACKED(echo) {
  *result = args[0], *result_tag = tags[0];
  return 0;
}

PACKED(address_of) {
  result->pointer = args[0].tensor->data, *result_tag = 3;
  return 0;
}

PACKED(leak_workspace) {
  result->pointer = TVMBackendAllocWorkspace(1, 0, args[0].integer, 0, 8), *result_tag = 3;
  return result->pointer ? 0 : -1;
}

PACKED(count_calls) {
  static int64_t calls;
  result->integer = ++calls, *result_tag = 0;
  return 0;
}

// forward(name, arguments...) calls a function by name.
PACKED(forward) {
  void* function;
  if (TVMBackendGetFuncFromEnv(__tvm_module_ctx, args[0].pointer, &function)) return -1;
  return TVMFuncCall(function, args + 1, tags + 1, n - 1, result, result_tag);
}

static int rotate_task(int id, Env* env, void* data) {
  Value* args = data;
  int32_t* values = args[0].tensor->data;
  if (id == args[1].integer) {
    TVMAPISetLastError("a task gave up");
    return -1;
  }
  int32_t next = values[(id + 1) % env->tasks];
  TVMBackendParallelBarrier(id, env);
  values[id] = next;
  return 0;
}

// rotate(values, failing_task) moves each value one place down, with a task for each.
PACKED(rotate) { return TVMBackendParallelLaunch(rotate_task, args, args[0].tensor->shape[0]); }

#endif
