// Stands in for libcuda and libamdhip64. It runs no kernel: it prints what it is asked to do.
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// With MOCK_QUIET it prints nothing, so that a call can be timed.
static int quiet;
__attribute__((constructor)) static void start(void) { quiet = getenv("MOCK_QUIET") != NULL; }

#define SAY(...) (quiet ? 0 : (fprintf(stderr, "driver: " __VA_ARGS__), fputc('\n', stderr), 0))
#define NOTHING(name) int name(void) { return 0; }
#define HANDLE(name, value) int name(void **handle) { *handle = (void *)value; return 0; }

#ifndef MODEL
#define MODEL "Mock"
#endif

enum { OUT_OF_MEMORY = 2, INSUFFICIENT_DRIVER = 35, NO_DEVICE = 100, LAUNCH_OUT_OF_RESOURCES = 701 };

static const char *gpu(void) { return getenv("MOCK_GPU"); }

// Only the GPU's own driver finds it, and that starts with the code in MOCK_START.
static int start_for(const char *prefix) {
    if (strncmp(gpu(), prefix, strlen(prefix)) != 0) return NO_DEVICE;
    return getenv("MOCK_START") ? atoi(getenv("MOCK_START")) : 0;
}

static void (*_Atomic hold)(void);
void mock_hold_next_load(void (*during)(void)) { hold = during; }

static int allocate(void **address, size_t bytes) {
    *address = bytes < (1u << 30) ? aligned_alloc(256, (bytes + 255) & ~(size_t)255) : NULL;
    return *address ? SAY("allocate %zu", bytes) : OUT_OF_MEMORY;
}

static int load(void **module, const char *image) {
    void (*during)(void) = atomic_exchange(&hold, NULL);
    if (during) during();
    *module = (void *)0x30;
    if (memcmp(image, "\177ELF", 4) == 0) return SAY("load machine %#x", (unsigned char)image[48]);
    return SAY("load %.*s", (int)strcspn(strstr(image, ".target"), "\n"), strstr(image, ".target"));
}

static int find(void **function, void *module, const char *name) {
    *function = strdup(name);
    return SAY("find %s", name);
}

static int launch(const char *name, unsigned x, unsigned y, unsigned z, unsigned threads, unsigned ty, unsigned tz,
                  unsigned shared, void *stream, void **slots, void **extra) {
    if (quiet) return 0;
    if (x == 13) return LAUNCH_OUT_OF_RESOURCES;
    SAY("launch %s grid %u %u %u block %u %u %u shared %u stream %p", name, x, y, z, threads, ty, tz, shared, stream);
    if (strcmp(name, "probe") != 0) return 0;
    uint64_t *size[4];
    for (int i = 0; i < 4; i++) size[i] = slots[3 + i];
    return SAY("slots %g %g %g [%lu %lu] by [%lu %lu] slice %u %u", *(float *)slots[0], *(double *)slots[1],
               **(float **)slots[2], *size[0], *size[1], *size[2], *size[3], *(unsigned *)slots[7], *(unsigned *)slots[8]);
}

static int copy(void *into, const void *from, size_t bytes) { return memcpy(into, from, bytes), 0; }
static int fill(void *into, int value, size_t bytes) { return memset(into, value, bytes), 0; }
static int release(void *address) { return free(address), SAY("free"); }
static int count(int *gpus) { return *gpus = 1, 0; }
static int wait(void) { return SAY("wait"); }

// A capture records nothing. It only changes what the stream says of itself.
static int captured;
static int begin_capture(void) { return captured = 1, 0; }
static int end_capture(void) { return captured = 0, 0; }
static int is_capturing(void *stream, int *status) { return *status = captured, 0; }

#define SAME(name, as) __typeof__(as) name __attribute__((alias(#as)));

NOTHING(cuCtxSetCurrent) NOTHING(cuCtxSynchronize) NOTHING(cuStreamDestroy_v2)
NOTHING(cuDevicePrimaryCtxRelease_v2) NOTHING(cuEventDestroy_v2) NOTHING(cuEventRecord) NOTHING(cuStreamWaitEvent)
HANDLE(cuDevicePrimaryCtxRetain, 0x10) HANDLE(cuCtxGetCurrent, 0x10) HANDLE(cuStreamCreate, 0x20) HANDLE(cuEventCreate, 0x40)
SAME(cuDeviceGetCount, count) SAME(cuMemAllocAsync, allocate) SAME(cuMemFreeAsync, release) SAME(cuMemsetD8Async, fill)
SAME(cuMemcpyHtoDAsync_v2, copy) SAME(cuMemcpyDtoHAsync_v2, copy) SAME(cuStreamSynchronize, wait)
SAME(cuStreamBeginCapture_v2, begin_capture) SAME(cuStreamEndCapture, end_capture) SAME(cuStreamIsCapturing, is_capturing)
SAME(cuModuleLoadData, load) SAME(cuModuleGetFunction, find) SAME(cuLaunchKernel, launch)

int cuInit(void) { return start_for("sm_"); }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, 0; }
int cuDeviceGetName(char *name) { return strcpy(name, MODEL), 0; }
int cuFuncSetAttribute(void *function, int attribute, int value) { return SAY("attribute %d = %d", attribute, value); }

int cuDeviceGetAttribute(int *value, int attribute) {
    enum { MULTIPROCESSORS = 16, MAJOR = 75, MINOR = 76, SHARED_OPTIN = 97 };
    int capability = atoi(gpu() + strlen("sm_"));
    *value = attribute == MAJOR ? capability / 10 : attribute == MINOR ? capability % 10 : attribute == SHARED_OPTIN ? 101376 : 1;
    if (attribute == MULTIPROCESSORS) *value = 132;
    return 0;
}

NOTHING(hipSetDevice) NOTHING(hipStreamDestroy) HANDLE(hipStreamCreateWithFlags, 0x20)
SAME(hipMalloc, allocate) SAME(hipFree, release) SAME(hipMemsetAsync, fill)
SAME(hipMemcpyAsync, copy) SAME(hipStreamSynchronize, wait)
SAME(hipStreamBeginCapture, begin_capture) SAME(hipStreamEndCapture, end_capture) SAME(hipStreamIsCapturing, is_capturing)
SAME(hipModuleLoadData, load) SAME(hipModuleGetFunction, find) SAME(hipModuleLaunchKernel, launch)

int hipGetDeviceCount(int *gpus) { return count(gpus), start_for("gfx"); }
int hipRuntimeGetVersion(int *version) { return *version = 70000000, 0; }

const char *hipGetErrorName(int code) {
    if (code == NO_DEVICE) return "hipErrorNoDevice";
    return code == INSUFFICIENT_DRIVER ? "hipErrorInsufficientDriver" : "hipErrorLaunchOutOfResources";
}

int hipGetDevicePropertiesR0600(char *properties) {
    enum { SHARED_AT = 296, UNITS_AT = 388, ARCHITECTURE_AT = 1160, BYTES = 1472 };
    memset(properties, 0, BYTES);
    strcpy(properties, MODEL);
    sprintf(properties + ARCHITECTURE_AT, "%s:sramecc+:xnack-", gpu());
    *(size_t *)(properties + SHARED_AT) = 65536;
    *(int *)(properties + UNITS_AT) = 304;
    return 0;
}
