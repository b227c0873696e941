// The C face of the stand-in HIP runtime. AMD's header checks each prototype and supplies each
// constant; the thread's current device is kept here; the rest is served in Go.
#include <hip/hip_runtime_api.h>
#include <stdint.h>
#include <string.h>

static uintptr_t (*serve)(uintptr_t instance, const char *name, uintptr_t thread, uintptr_t device, uintptr_t *args);
static uintptr_t instance;
static __thread int current;
static __thread hipError_t last;

void standinConnect(void *server, uintptr_t id) { serve = server, instance = id; }

// In the order of the Go side's results.
static const hipError_t results[] = {hipSuccess,       hipErrorInvalidValue,  hipErrorOutOfMemory,
                                     hipErrorNotFound, hipErrorLaunchFailure, hipErrorInvalidDevice,
                                     hipErrorStreamCaptureInvalidated};

static hipError_t call(const char *name, uintptr_t *args) {
  hipError_t result = results[serve(instance, name, (uintptr_t)&current, current, args)];
  if (result != hipSuccess) last = result;
  return result;
}

#define U (uintptr_t)
#define SERVE(...) call(__func__, (uintptr_t[]){__VA_ARGS__})
#define REQUIRE(condition) \
  if (!(condition)) return call("misuse", (uintptr_t[]){U __func__, U #condition})

const char *hipGetErrorName(hipError_t error) { return error == hipErrorOutOfMemory ? "hipErrorOutOfMemory" : "hipError"; }
const char *hipGetErrorString(hipError_t error) { return STANDIN_MAJOR < 6 ? hipGetErrorName(error) : "a sentence"; }

hipError_t hipGetLastError(void) {
  hipError_t error = last;
  last = hipSuccess;
  return error;
}

hipError_t hipRuntimeGetVersion(int *version) {
  *version = STANDIN_MAJOR * 10000000 + 200000 + 41134;
  return hipSuccess;
}

hipError_t hipGetDeviceCount(int *count) {
  SERVE(U count);
  return *count ? hipSuccess : hipErrorNoDevice;
}

hipError_t hipGetDevice(int *device) {
  *device = current;
  return hipSuccess;
}

hipError_t hipSetDevice(int device) {
  REQUIRE(last == hipSuccess); // from HIP 7, a failure left unread is taken for the next caller's
  hipError_t result = SERVE(device);
  if (result == hipSuccess) current = device;
  return result;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int device) {
  memset(properties, 0, sizeof *properties);
  return call("describe", (uintptr_t[]){device, U properties->name, U properties->gcnArchName, U &properties->totalGlobalMem});
}

#if STANDIN_MAJOR >= 6 && HIP_VERSION_MAJOR < 6
// HIP 6 has this beside the old call, and an older header does not know its layout.
hipError_t hipGetDevicePropertiesR0600(char *properties, int device) {
  memset(properties, 0, 1472);
  return call("describe", (uintptr_t[]){device, U properties, U properties + 1160, U properties + 288});
}
#endif

hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute, int device) {
  switch (attribute) {
    case hipDeviceAttributeMultiprocessorCount: *value = 100 + device; break;
    case hipDeviceAttributeMaxSharedMemoryPerBlock: *value = 65536; break;
    case hipDeviceAttributeMaxGridDimX: *value = INT32_MAX; break;
    case hipDeviceAttributeMaxGridDimY:
    case hipDeviceAttributeMaxGridDimZ: *value = 65536; break;
    default: REQUIRE(!"a known attribute");
  }
  return hipSuccess;
}

hipError_t hipMalloc(void **pointer, size_t size) { return SERVE(U pointer, size); }
hipError_t hipFree(void *pointer) { return SERVE(U pointer); }
hipError_t hipHostFree(void *pointer) { return SERVE(U pointer); }
hipError_t hipHostGetDevicePointer(void **device, void *host, unsigned flags) { return SERVE(U device, U host); }

hipError_t hipHostMalloc(void **pointer, size_t size, unsigned flags) {
  REQUIRE(flags == (hipHostMallocPortable | hipHostMallocMapped));
  return SERVE(U pointer, size);
}

hipError_t hipMemcpyAsync(void *dst, const void *src, size_t size, hipMemcpyKind kind, hipStream_t stream) {
  REQUIRE(kind == hipMemcpyHostToDevice || kind == hipMemcpyDeviceToHost || kind == hipMemcpyDeviceToDevice);
  return SERVE(U dst, kind != hipMemcpyDeviceToHost, U src, kind != hipMemcpyHostToDevice, size, U stream);
}


hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned flags) {
  REQUIRE(flags == hipStreamNonBlocking);
  return SERVE(U stream);
}

hipError_t hipStreamSynchronize(hipStream_t stream) { return SERVE(U stream); }
hipError_t hipStreamDestroy(hipStream_t stream) { return SERVE(U stream); }
hipError_t hipEventCreate(hipEvent_t *event) { return SERVE(U event); }
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) { return SERVE(U event, U stream); }
hipError_t hipEventSynchronize(hipEvent_t event) { return SERVE(U event); }
hipError_t hipEventElapsedTime(float *ms, hipEvent_t start, hipEvent_t stop) { return SERVE(U ms, U start, U stop); }
hipError_t hipEventDestroy(hipEvent_t event) { return SERVE(U event); }

hipError_t hipModuleLoadData(hipModule_t *module, const void *image) { return SERVE(U module, U image); }
hipError_t hipModuleUnload(hipModule_t module) { return SERVE(U module); }
hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name) {
  return SERVE(U function, U module, U name);
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                                 unsigned bz, unsigned shared, hipStream_t stream, void **params, void **extra) {
  REQUIRE(!params);
  REQUIRE(!extra || (extra[0] == HIP_LAUNCH_PARAM_BUFFER_POINTER && extra[2] == HIP_LAUNCH_PARAM_BUFFER_SIZE &&
                     extra[4] == HIP_LAUNCH_PARAM_END));
  return SERVE(U function, gx, gy, gz, bx, by, bz, shared, U stream, extra ? U extra[1] : 0, extra ? *(size_t *)extra[3] : 0);
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode) {
  REQUIRE(mode == hipStreamCaptureModeThreadLocal);
  return SERVE(U stream);
}

hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t *graph) { return SERVE(U stream, U graph); }
hipError_t hipGraphInstantiate(hipGraphExec_t *executable, hipGraph_t graph, hipGraphNode_t *node, char *log, size_t size) {
  return SERVE(U executable, U graph);
}
hipError_t hipGraphDestroy(hipGraph_t graph) { return SERVE(U graph); }
hipError_t hipGraphLaunch(hipGraphExec_t executable, hipStream_t stream) { return SERVE(U executable, U stream); }
hipError_t hipGraphExecDestroy(hipGraphExec_t executable) { return SERVE(U executable); }

// For stand-ins of libraries above HIP: finishes the stream's work and returns where size bytes of device
// memory are on the host, or null unless both they and the stream belong to the thread's current device.
void *standinBytes(const void *pointer, size_t size, hipStream_t stream) {
  void *host = 0;
  SERVE(U &host, U pointer, size, U stream);
  return host;
}
