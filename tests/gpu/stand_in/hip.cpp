// A stand-in libamdhip64.so: the part of the HIP runtime that caffe_lite calls, on cards with 64 lanes.
#include <cstring>

#include "card.h"

using namespace stand_in;

// Unlike HIP, it has no default device: a thread that has not chosen one is refused.
extern "C" {

int hipInit(unsigned) { return initialize(); }
int hipRuntimeGetVersion(int* version) { return *version = 60'000'000, SUCCESS; }
const char* hipGetErrorString(int status) { return describe(status); }
int hipGetLastError() { return SUCCESS; }
int hipGetDeviceCount(int* count) { return *count = CARDS, SUCCESS; }
int hipGetDevice(int* card) { return *card = current_card < 0 ? CARDS - 1 : current_card, SUCCESS; }
int hipSetDevice(int card) { return card < 0 || card >= CARDS ? INVALID_DEVICE : (current_card = card, SUCCESS); }

int hipDeviceGetAttribute(int* value, int attribute, int) {
    constexpr int MULTIPROCESSOR_COUNT = 63, WARP_SIZE = 87;
    *value = attribute == WARP_SIZE ? 64 : PROCESSORS;
    return attribute == WARP_SIZE || attribute == MULTIPROCESSOR_COUNT ? SUCCESS : INVALID_VALUE;
}

// The two strings of ROCm 5's hipDeviceProp_t.
int hipGetDeviceProperties(char* properties, int) {
    constexpr int ARCHITECTURE = 396;
    strcpy(properties, "Stand-in");
    strcpy(properties + ARCHITECTURE, "gfx90a:sramecc+:xnack-");
    return SUCCESS;
}

int hipPointerGetAttribute(int* card, int attribute, void* address) {
    constexpr int DEVICE_ORDINAL = 9;
    return attribute == DEVICE_ORDINAL ? find_card(card, address) : INVALID_VALUE;
}

int hipMalloc(void** address, size_t nbytes) { return allocate(address, nbytes); }
int hipFree(void* address) { return release(address); }
int hipHostMalloc(void** address, size_t nbytes, unsigned) { return allocate_pinned(address, nbytes); }
int hipMemGetInfo(size_t* free, size_t* total) { return memory_info(free, total); }
int hipMemcpyHtoDAsync(void* to, void* from, size_t nbytes, void* stream) { return upload(to, from, nbytes, stream); }
int hipMemcpyDtoHAsync(void* to, void* from, size_t nbytes, void* stream) { return download(to, from, nbytes, stream); }
int hipMemcpyDtoDAsync(void* to, void* from, size_t nbytes, void* stream) { return copy(to, from, nbytes, stream); }
int hipMemsetAsync(void* to, int byte, size_t nbytes, void* stream) { return fill(to, byte, nbytes, stream); }
int hipModuleLoadData(void** module, const void* image) { return load_module(module, image); }
int hipModuleGetFunction(void** kernel, void* module, const char* name) { return find_kernel(kernel, module, name); }

int hipModuleLaunchKernel(void* function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                          unsigned shared_bytes, void* stream, void** parameters, void** extra) {
    constexpr uintptr_t END = 3;
    if (shared_bytes || parameters) return INVALID_VALUE;
    return launch(function, {gx, gy, gz}, {bx, by, bz}, 64, stream, extra, END);
}

int hipDeviceSynchronize() { return synchronize(nullptr); }
int hipStreamCreateWithFlags(void** stream, unsigned flags) { return create_handle(stream, flags != 1); }
int hipStreamSynchronize(void* stream) { return synchronize(stream); }
int hipEventCreate(void** event) { return create_handle(event); }
int hipEventRecord(void* event, void* stream) { return record_event(event, stream); }
int hipEventSynchronize(void* event) { return synchronize(event); }
int hipEventElapsedTime(float* milliseconds, void* start, void* end) { return elapsed(milliseconds, start, end); }

int hipStreamBeginCapture(void* stream, int mode) { return begin_capture(stream, mode); }
int hipStreamEndCapture(void* stream, void** graph) { return end_capture(stream, graph); }
int hipGraphLaunch(void* graph, void* stream) { return launch_graph(graph, stream); }
int hipGraphDestroy(void* graph) { return destroy_graph(graph, false); }
int hipGraphExecDestroy(void* graph) { return destroy_graph(graph, true); }

int hipGraphInstantiateWithFlags(void** executable, void* graph, unsigned long long flags) {
    return instantiate(executable, graph, flags);
}

}  // extern "C"
