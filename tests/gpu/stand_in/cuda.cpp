// A stand-in libcuda.so.1: the part of the driver API that caffe_lite calls, mostly through PyCUDA.
#include <cuda.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "card.h"

using namespace stand_in;

namespace {

thread_local std::vector<int> outer_cards;

CUresult result(Status status) { return static_cast<CUresult>(status); }
CUresult checked(int card) { return result(0 <= card && card < CARDS ? SUCCESS : INVALID_DEVICE); }
void* address(CUdeviceptr pointer) { return reinterpret_cast<void*>(pointer); }
CUcontext context_of(int card) { return reinterpret_cast<CUcontext>(intptr_t(card + 1)); }
template <class T> void** out(T* handle) { return reinterpret_cast<void**>(handle); }

}  // namespace

CUresult cuInit(unsigned) { return result(initialize()); }
CUresult cuDriverGetVersion(int* version) { return *version = CUDA_VERSION, CUDA_SUCCESS; }
CUresult cuGetErrorString(CUresult status, const char** text) { return *text = describe(status), CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int* count) { return *count = CARDS, CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice* device, int card) { return *device = card, checked(card); }
CUresult cuDeviceGetName(char* name, int size, CUdevice) { return snprintf(name, size, "Stand-in"), CUDA_SUCCESS; }

// STAND_IN_OLD_CARD names a card that is to be a Volta, for which CUDA 13 makes no code.
CUresult cuDeviceComputeCapability(int* major, int* minor, CUdevice card) {
    const char* old = getenv("STAND_IN_OLD_CARD");
    return *major = old && atoi(old) == card ? 7 : 8, *minor = 0, CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
    switch (attribute) {
        case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return *value = 32, CUDA_SUCCESS;
        case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return *value = PROCESSORS, CUDA_SUCCESS;
        default: return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice card) {
    return *context = context_of(card), checked(card);
}

CUresult cuDevicePrimaryCtxRelease(CUdevice card) { return checked(card); }
CUresult cuCtxGetCurrent(CUcontext* context) { return *context = context_of(current_card), CUDA_SUCCESS; }

CUresult cuCtxPushCurrent(CUcontext context) {
    outer_cards.push_back(current_card);
    current_card = int(reinterpret_cast<intptr_t>(context)) - 1;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
    if (outer_cards.empty()) return CUDA_ERROR_INVALID_CONTEXT;
    *context = context_of(current_card);
    current_card = outer_cards.back();
    outer_cards.pop_back();
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* pointer, size_t nbytes) { return result(allocate(out(pointer), nbytes)); }
CUresult cuMemFree(CUdeviceptr pointer) { return result(release(address(pointer))); }
CUresult cuMemHostAlloc(void** pointer, size_t nbytes, unsigned) { return result(allocate_pinned(pointer, nbytes)); }
CUresult cuMemGetInfo(size_t* free, size_t* total) { return result(memory_info(free, total)); }

CUresult cuPointerGetAttribute(void* card, CUpointer_attribute attribute, CUdeviceptr pointer) {
    if (attribute != CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) return CUDA_ERROR_NOT_SUPPORTED;
    return result(find_card(static_cast<int*>(card), address(pointer)));
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void* source, size_t nbytes, CUstream stream) {
    return result(upload(address(target), source, nbytes, stream));
}

CUresult cuMemcpyDtoHAsync(void* target, CUdeviceptr source, size_t nbytes, CUstream stream) {
    return result(download(target, address(source), nbytes, stream));
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t nbytes, CUstream stream) {
    return result(copy(address(target), address(source), nbytes, stream));
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char byte, size_t nbytes, CUstream stream) {
    return result(fill(address(target), byte, nbytes, stream));
}

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned count, CUjit_option* options, void** values) {
    for (unsigned at = 0; at < count; at++)
        if (options[at] == CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES || options[at] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
            values[at] = nullptr;
    return result(load_module(out(module), image));
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
    return result(find_kernel(out(function), module, name));
}

// PyCUDA calls it before each launch.
CUresult cuFuncSetBlockShape(CUfunction, int, int, int) { return result(current_card < 0 ? INVALID_CONTEXT : SUCCESS); }

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                        unsigned bz, unsigned shared_bytes, CUstream stream, void** parameters, void** extra) {
    if (shared_bytes || parameters) return CUDA_ERROR_NOT_SUPPORTED;
    return result(launch(function, {gx, gy, gz}, {bx, by, bz}, 32, stream, extra, uintptr_t(CU_LAUNCH_PARAM_END)));
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
    return result(create_handle(out(stream), flags != CU_STREAM_NON_BLOCKING));
}

CUresult cuCtxSynchronize() { return result(synchronize(nullptr)); }
CUresult cuStreamSynchronize(CUstream stream) { return result(synchronize(stream)); }
CUresult cuEventCreate(CUevent* event, unsigned) { return result(create_handle(out(event))); }
CUresult cuEventRecord(CUevent event, CUstream stream) { return result(record_event(event, stream)); }
CUresult cuEventSynchronize(CUevent event) { return result(synchronize(event)); }
CUresult cuEventElapsedTime(float* time, CUevent start, CUevent end) { return result(elapsed(time, start, end)); }

static_assert(CU_STREAM_CAPTURE_MODE_RELAXED == 2 && CUDA_ERROR_STREAM_CAPTURE_INVALIDATED == int(CAPTURE_INVALIDATED));
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) { return result(begin_capture(stream, mode)); }
CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) { return result(end_capture(stream, out(graph))); }
CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) { return result(launch_graph(graph, stream)); }
CUresult cuGraphDestroy(CUgraph graph) { return result(destroy_graph(graph, false)); }
CUresult cuGraphExecDestroy(CUgraphExec graph) { return result(destroy_graph(graph, true)); }

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long flags) {
    return result(instantiate(out(executable), graph, flags));
}
