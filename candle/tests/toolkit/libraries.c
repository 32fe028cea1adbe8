// Stands in for the toolkit's libraries. candle starts cuBLAS and cuRAND with each device, and the tests
// use neither.
#define HANDLE(name) int name(void **handle) { return *handle = handle, 0; }
#define NOTHING(name) int name(void) { return 0; }

HANDLE(cublasCreate_v2) NOTHING(cublasSetStream_v2) NOTHING(cublasDestroy_v2)
HANDLE(curandCreateGenerator) NOTHING(curandSetStream) NOTHING(curandSetPseudoRandomGeneratorSeed) NOTHING(curandDestroyGenerator)

// The driver's functions that cudarc links to, and that nothing here calls.
#define UNSUPPORTED(name) int name(void) { return 801; }

UNSUPPORTED(cuCtxDestroy_v2) UNSUPPORTED(cuMemAlloc_v2) UNSUPPORTED(cuMemFree_v2) UNSUPPORTED(cuMemcpyDtoDAsync_v2)
UNSUPPORTED(cuMemcpyPeerAsync) UNSUPPORTED(cuModuleLoad) UNSUPPORTED(cuModuleUnload)
