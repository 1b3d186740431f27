// Two stand-in cards, behind both drivers. The error codes are those that CUDA and HIP have in common.
#pragma once
#include <functional>

#include "include/running.h"

namespace stand_in {

enum Status {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_INITIALIZED = 3,
    INVALID_DEVICE = 101,
    INVALID_IMAGE = 200,
    INVALID_CONTEXT = 201,
    INVALID_HANDLE = 400,
    ILLEGAL_STATE = 401,
    NOT_FOUND = 500,
    ILLEGAL_ADDRESS = 700,
    CAPTURE_UNSUPPORTED = 900,
    CAPTURE_INVALIDATED = 901,
};

constexpr int CARDS = 2, PROCESSORS = 4;

// The card that the calling thread has chosen, or -1.
extern thread_local int current_card;

const char* describe(int status);
Status initialize();
Status allocate(void** address, size_t nbytes);
Status release(void* address);
Status allocate_pinned(void** address, size_t nbytes);
Status memory_info(size_t* free, size_t* total);
Status find_card(int* card, const void* address);
Status upload(void* target, const void* source, size_t nbytes, void* stream);
Status download(void* target, const void* source, size_t nbytes, void* stream);
Status copy(void* target, const void* source, size_t nbytes, void* stream);
Status fill(void* target, int byte, size_t nbytes, void* stream);
Status load_module(void** module, const void* image);
Status find_kernel(void** function, void* module, const char* name);
// `extra` holds the packed arguments, and ends with `end`.
Status launch(void* function, Index grid, Index block, unsigned lanes, void* stream, void** extra, uintptr_t end);
Status create_handle(void** stream_or_event, bool blocking = true);
// A null handle stands for the whole card.
Status synchronize(void* stream_or_event);
Status record_event(void* event, void* stream);
Status elapsed(float* milliseconds, void* start, void* end);

Status begin_capture(void* stream, int mode);
Status end_capture(void* stream, void** graph);
Status instantiate(void** executable, void* graph, unsigned long long flags);
Status launch_graph(void* executable, void* stream);
Status destroy_graph(void* graph, bool executable);

// For a stand-in library: does its work now, or when the graph that is being captured is launched.
using Work = std::function<Status()>;
Status submit(void* stream, const char* name, Work work);
// Only inside a Work.
bool on_card(const void* address, size_t nbytes);
Status refuse(Status status, const char* subject, const char* why);

void run_grid(const Kernel& kernel, Index grid, Index block, unsigned lanes, const char* arguments);
[[noreturn]] void abandon_kernel(const char* why);

}  // namespace stand_in
