// Memory, modules and launches. It is stricter than a real card, and says on stderr why it refuses a call.
#include "card.h"

#include <dlfcn.h>
#include <elf.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace stand_in {

thread_local int current_card = -1;

namespace {

constexpr unsigned char GARBAGE = 0xf7;  // a huge negative float or integer
constexpr size_t ALIGNMENT = 256;

struct Allocation { size_t nbytes, mapped; char* mapping; int card; };
struct Graph { int card; std::vector<Work> nodes; bool spoilt, executable; long long launched_after; };
struct Handle { int card; double milliseconds; bool blocking; Graph* capture; };  // a stream, or an event
// A copy that the host has not waited for: what the pinned memory must still hold, or is yet to be given.
struct Transfer { char* host; std::vector<char> data; bool is_download; };
struct Module { int card; const Kernel* kernels; };
struct Function { int card; const Kernel* kernel; };

// Never destroyed: a driver may be called while the process exits.
std::mutex& mutex = *new std::mutex;
auto& allocations = *new std::map<const char*, Allocation>;
auto& counts = *new std::map<std::string, long long>;
auto& pinned = *new std::map<const char*, size_t>;
auto& capturing = *new std::set<Handle*>;
auto& graphs = *new std::set<Graph*>;
auto* const transfers = new std::vector<Transfer>[CARDS];
long long waits[CARDS];
size_t capacity = size_t(4) << 30, used[CARDS];
pid_t owner;

sigjmp_buf escape;
thread_local bool in_kernel;
const char* fault;
struct sigaction earlier[NSIG];

// Checks the process, the thread's card and the stream or event, and takes the lock.
#define ENTER(handle)                                                                        \
    if (owner != getpid()) return NOT_INITIALIZED;                                           \
    if (current_card < 0) return INVALID_CONTEXT;                                            \
    if (handle && static_cast<Handle*>(handle)->card != current_card) return INVALID_HANDLE; \
    std::lock_guard<std::mutex> guard(mutex)
constexpr void* NO_HANDLE = nullptr;

const Allocation* containing(const void* address, size_t nbytes) {
    auto start = static_cast<const char*>(address);
    auto found = allocations.upper_bound(start);
    if (found == allocations.begin()) return nullptr;
    --found;
    return start + nbytes <= found->first + found->second.nbytes ? &found->second : nullptr;
}

bool is_pinned(const void* address, size_t nbytes) {
    auto start = static_cast<const char*>(address);
    auto found = pinned.upper_bound(start);
    return found != pinned.begin() && (--found, start + nbytes <= found->first + found->second);
}

Graph* capture_of(void* stream) { return stream ? static_cast<Handle*>(stream)->capture : nullptr; }

Status spoil(Graph* capture, const char* subject) {
    capture->spoilt = true;
    return refuse(CAPTURE_UNSUPPORTED, subject, "not during a capture");
}

// With the lock held. Work checks its memory when it is done, so a graph that outlives its memory is caught.
Status do_or_capture(void* stream, Work work) {
    Graph* capture = capture_of(stream);
    if (!capture) return work();
    capture->nodes.push_back(std::move(work));
    return capture->spoilt ? CAPTURE_INVALIDATED : SUCCESS;
}

// Whether the few bytes between an allocation's end and its guard page are as they were.
bool slack_is_intact(const void* address) {
    auto found = --allocations.upper_bound(static_cast<const char*>(address));
    auto bytes = reinterpret_cast<unsigned char*>(const_cast<char*>(found->first));
    bool intact = true;
    for (size_t at = found->second.nbytes; at % ALIGNMENT; bytes[at++] = GARBAGE) intact &= bytes[at] == GARBAGE;
    return intact;
}

void on_signal(int number, siginfo_t*, void*) {
    if (in_kernel)
        abandon_kernel(number == SIGSEGV ? "an access outside its memory"
                       : number == SIGFPE ? "an integer division by zero" : "a misaligned access");
    sigaction(number, &earlier[number], nullptr);
    raise(number);
}

void catch_faults() {
    struct sigaction action = {};
    action.sa_sigaction = on_signal, action.sa_flags = SA_SIGINFO | SA_NODEFER;
    for (int number : {SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE}) sigaction(number, &action, &earlier[number]);
}

bool ran(const Kernel& kernel, Index grid, Index block, unsigned lanes, const char* arguments) {
    fault = nullptr, in_kernel = true;
    if (!sigsetjmp(escape, 0)) run_grid(kernel, grid, block, lanes, arguments);
    in_kernel = false;
    return !fault;
}

Status run_kernel(const Kernel& kernel, Index grid, Index block, unsigned lanes, const char* arguments) {
    auto every_pointer = [&](auto holds) {
        for (size_t at = 0; at < kernel.parameter_count; at++) {
            const void* pointer = nullptr;
            if (kernel.parameters[at].is_pointer) memcpy(&pointer, arguments + kernel.parameters[at].offset, 8);
            if (pointer && !holds(pointer)) return false;
        }
        return true;
    };
    if (!every_pointer([](const void* pointer) { return on_card(pointer, 0); }))
        return refuse(ILLEGAL_ADDRESS, kernel.name, "an argument does not point into this card's memory");
    counts["launch"]++, counts[kernel.name]++;
    if (!ran(kernel, grid, block, lanes, arguments)) return refuse(ILLEGAL_ADDRESS, kernel.name, fault);
    return every_pointer(slack_is_intact) ? SUCCESS : refuse(ILLEGAL_ADDRESS, kernel.name, "a write past the end");
}

}  // namespace

Status refuse(Status status, const char* subject, const char* why) {
    fprintf(stderr, "stand-in GPU: %s: %s\n", subject, why);
    return status;
}

bool on_card(const void* address, size_t nbytes) {
    auto found = containing(address, nbytes);
    return found && found->card == current_card;
}

void abandon_kernel(const char* why) {
    fault = why;
    siglongjmp(escape, 1);
}

const char* describe(int status) {
    switch (status) {
        case SUCCESS: return "no error";
        case INVALID_VALUE: return "invalid argument";
        case OUT_OF_MEMORY: return "out of memory";
        case NOT_INITIALIZED: return "initialization error";
        case INVALID_DEVICE: return "invalid device ordinal";
        case INVALID_IMAGE: return "device kernel image is invalid";
        case INVALID_CONTEXT: return "invalid device context";
        case INVALID_HANDLE: return "invalid resource handle";
        case NOT_FOUND: return "named symbol not found";
        case ILLEGAL_ADDRESS: return "an illegal memory access was encountered";
        case ILLEGAL_STATE: return "the operation cannot be performed in the present state";
        case CAPTURE_UNSUPPORTED: return "operation not permitted when stream is capturing";
        case CAPTURE_INVALIDATED: return "operation failed due to a previous error during capture";
        default: return "operation not supported";
    }
}

Status initialize() {
    static std::once_flag once;
    std::call_once(once, [] { owner = getpid(), catch_faults(); });
    return owner == getpid() ? SUCCESS : NOT_INITIALIZED;
}

Status allocate(void** address, size_t nbytes) {
    ENTER(NO_HANDLE);
    if (nbytes == 0) return INVALID_VALUE;
    if (nbytes > capacity || used[current_card] + nbytes > capacity) return OUT_OF_MEMORY;
    size_t page = sysconf(_SC_PAGESIZE), aligned = (nbytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    size_t inner = (aligned + page - 1) / page * page, mapped = inner + 2 * page;
    auto mapping = static_cast<char*>(mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    if (mapping == MAP_FAILED || mprotect(mapping + page, inner, PROT_READ | PROT_WRITE)) return OUT_OF_MEMORY;
    memset(mapping + page, GARBAGE, inner);
    char* start = mapping + page + inner - aligned;
    allocations[start] = {nbytes, mapped, mapping, current_card};
    used[current_card] += nbytes, counts["allocation"]++;
    *address = start;
    return SUCCESS;
}

Status release(void* address) {
    ENTER(NO_HANDLE);
    auto found = allocations.find(static_cast<char*>(address));
    if (found == allocations.end()) return refuse(INVALID_VALUE, "free", "not the start of an allocation");
    used[found->second.card] -= found->second.nbytes, counts["free"]++;
    munmap(found->second.mapping, found->second.mapped);
    allocations.erase(found);
    return SUCCESS;
}

Status allocate_pinned(void** address, size_t nbytes) {
    ENTER(NO_HANDLE);
    *address = mmap(nullptr, nbytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (*address == MAP_FAILED) return OUT_OF_MEMORY;
    pinned[static_cast<char*>(*address)] = nbytes, counts["pinning"]++;
    return SUCCESS;
}

Status memory_info(size_t* free, size_t* total) {
    ENTER(NO_HANDLE);
    *total = capacity, *free = capacity > used[current_card] ? capacity - used[current_card] : 0;
    return SUCCESS;
}

Status find_card(int* card, const void* address) {
    ENTER(NO_HANDLE);
    auto found = containing(address, 1);
    return found ? (*card = found->card, SUCCESS) : INVALID_VALUE;
}

// A card may read the source at any time up to the next wait.
Status upload(void* target, const void* source, size_t nbytes, void* stream) {
    ENTER(stream);
    if (Graph* capture = capture_of(stream)) return spoil(capture, "upload");
    if (!on_card(target, nbytes) || !is_pinned(source, nbytes)) return refuse(INVALID_VALUE, "upload", "wrong memory");
    auto host = static_cast<char*>(const_cast<void*>(source));
    transfers[current_card].push_back({host, {host, host + nbytes}, false});
    memcpy(target, source, nbytes), counts["upload"]++;
    return SUCCESS;
}

// The data arrives with the next wait.
Status download(void* target, const void* source, size_t nbytes, void* stream) {
    ENTER(stream);
    if (Graph* capture = capture_of(stream)) return spoil(capture, "download");
    if (!on_card(source, nbytes) || !is_pinned(target, nbytes)) return refuse(INVALID_VALUE, "download", "wrong memory");
    auto data = static_cast<const char*>(source);
    transfers[current_card].push_back({static_cast<char*>(target), {data, data + nbytes}, true});
    memset(target, GARBAGE, nbytes), counts["download"]++;
    return SUCCESS;
}

Status copy(void* target, const void* source, size_t nbytes, void* stream) {
    ENTER(stream);
    return do_or_capture(stream, [=, to = static_cast<char*>(target), from = static_cast<const char*>(source)] {
        if (!on_card(to, nbytes) || !on_card(from, nbytes)) return refuse(INVALID_VALUE, "copy", "not device memory");
        if (to < from + nbytes && from < to + nbytes) return refuse(INVALID_VALUE, "copy", "the two overlap");
        memcpy(to, from, nbytes), counts["copy"]++;
        return SUCCESS;
    });
}

Status fill(void* target, int byte, size_t nbytes, void* stream) {
    ENTER(stream);
    return do_or_capture(stream, [=] {
        if (!on_card(target, nbytes)) return refuse(INVALID_VALUE, "memset", "not device memory");
        memset(target, byte, nbytes);
        return SUCCESS;
    });
}

// An image is a shared library from compiler.py. Its file stays open, so that no other gets the same path.
Status load_module(void** module, const void* image) {
    ENTER(NO_HANDLE);
    auto header = static_cast<const Elf64_Ehdr*>(image);
    if (memcmp(image, ELFMAG, SELFMAG)) return INVALID_IMAGE;
    ssize_t nbytes = header->e_shoff + header->e_shnum * header->e_shentsize;
    int file = memfd_create("kernels", MFD_CLOEXEC);
    if (write(file, image, nbytes) != nbytes) return INVALID_IMAGE;
    void* library = dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW);
    if (!library) return refuse(INVALID_IMAGE, "load", dlerror());
    *module = new Module{current_card, static_cast<const Kernel*>(dlsym(library, "stand_in_kernels"))};
    return SUCCESS;
}

Status find_kernel(void** function, void* module, const char* name) {
    ENTER(NO_HANDLE);
    for (const Kernel* kernel = static_cast<Module*>(module)->kernels; kernel->name; kernel++) {
        if (!strcmp(kernel->name, name)) {
            *function = new Function{static_cast<Module*>(module)->card, kernel};
            return SUCCESS;
        }
    }
    return NOT_FOUND;
}

Status launch(void* function, Index grid, Index block, unsigned lanes, void* stream, void** extra, uintptr_t end) {
    ENTER(stream);
    const Kernel& kernel = *static_cast<Function*>(function)->kernel;
    if (static_cast<Function*>(function)->card != current_card) return INVALID_HANDLE;
    if (!extra || uintptr_t(extra[0]) != 1 || uintptr_t(extra[2]) != 2 || uintptr_t(extra[4]) != end)
        return refuse(INVALID_VALUE, kernel.name, "the arguments are not one packed buffer");
    auto arguments = static_cast<const char*>(extra[1]);
    size_t nbytes = *static_cast<size_t*>(extra[3]);
    if (nbytes != kernel.argument_bytes || nbytes > 4096) {
        auto sizes = std::to_string(nbytes) + " bytes of arguments, for " + std::to_string(kernel.argument_bytes);
        return refuse(INVALID_VALUE, kernel.name, sizes.c_str());
    }
    uint64_t threads = uint64_t(block.x) * block.y * block.z;
    if (threads == 0 || threads > kernel.most_threads || block.z > 64)
        return refuse(INVALID_VALUE, kernel.name, "the block is empty or too large");
    // HIP counts a grid's threads along an axis in 32 bits.
    if (!grid.x || !grid.y || !grid.z || grid.x >> 31 || uint64_t(grid.x) * block.x >> 32 || (grid.y | grid.z) >> 16)
        return refuse(INVALID_VALUE, kernel.name, "the grid is empty or too large");
    counts["submission"]++;
    return do_or_capture(stream, [=, &kernel, packed = std::vector<char>(arguments, arguments + nbytes)] {
        return run_kernel(kernel, grid, block, lanes, packed.data());
    });
}

Status submit(void* stream, const char* name, Work work) {
    ENTER(stream);
    counts["submission"]++;
    return do_or_capture(stream, [=] { return counts["launch"]++, counts[name]++, work(); });
}

Status create_handle(void** handle, bool blocking) {
    ENTER(NO_HANDLE);
    *handle = new Handle{current_card, 0, blocking, nullptr};
    return SUCCESS;
}

Status synchronize(void* handle) {
    ENTER(handle);
    for (Handle* stream : capturing)
        if (handle ? stream == handle : stream->card == current_card) return spoil(stream->capture, "wait");
    counts["wait"]++, waits[current_card]++;
    bool intact = true;
    for (auto& [host, data, is_download] : transfers[current_card]) {
        if (is_download) memcpy(host, data.data(), data.size());
        intact &= !memcmp(host, data.data(), data.size());
    }
    transfers[current_card].clear();
    return intact ? SUCCESS : refuse(INVALID_VALUE, "upload", "its source changed before a wait");
}

// Other threads and finalizers go on using the driver, which only a relaxed capture on a non-blocking stream allows.
Status begin_capture(void* handle, int mode) {
    ENTER(handle);
    constexpr int RELAXED = 2;
    auto stream = static_cast<Handle*>(handle);
    if (!stream || stream->blocking || mode != RELAXED) return refuse(INVALID_VALUE, "capture", "wrong stream or mode");
    if (!capturing.insert(stream).second) return ILLEGAL_STATE;
    stream->capture = new Graph{current_card, {}, false, false, -1};
    return SUCCESS;
}

Status end_capture(void* handle, void** result) {
    ENTER(handle);
    auto stream = static_cast<Handle*>(handle);
    if (!capturing.erase(stream)) return ILLEGAL_STATE;
    Graph* graph = std::exchange(stream->capture, nullptr);
    if (graph->spoilt) return delete graph, *result = nullptr, CAPTURE_INVALIDATED;
    graphs.insert(graph), *result = graph, counts["capture"]++;
    return SUCCESS;
}

Status instantiate(void** executable, void* handle, unsigned long long flags) {
    ENTER(NO_HANDLE);
    auto graph = static_cast<Graph*>(handle);
    if (!graphs.count(graph) || graph->executable || flags) return INVALID_VALUE;
    *executable = *graphs.insert(new Graph{graph->card, graph->nodes, false, true, -1}).first;
    return SUCCESS;
}

Status launch_graph(void* executable, void* stream) {
    ENTER(stream);
    auto graph = static_cast<Graph*>(executable);
    if (!graphs.count(graph) || !graph->executable || graph->card != current_card) return INVALID_VALUE;
    if (Graph* capture = capture_of(stream)) return spoil(capture, "graph");
    counts["submission"]++, counts["replay"]++, graph->launched_after = waits[current_card];
    for (const Work& node : graph->nodes)
        if (Status status = node()) return status;
    return SUCCESS;
}

Status destroy_graph(void* handle, bool executable) {
    ENTER(NO_HANDLE);
    auto graph = static_cast<Graph*>(handle);
    if (!graphs.count(graph) || graph->executable != executable) return INVALID_VALUE;
    if (graph->launched_after == waits[graph->card]) return refuse(ILLEGAL_STATE, "graph", "it may still be running");
    graphs.erase(graph), delete graph;
    return SUCCESS;
}

Status record_event(void* event, void* stream) {
    ENTER(stream);
    if (Graph* capture = capture_of(stream)) return spoil(capture, "event");
    std::chrono::duration<double, std::milli> now = std::chrono::steady_clock::now().time_since_epoch();
    static_cast<Handle*>(event)->milliseconds = now.count();
    return static_cast<Handle*>(event)->card == current_card ? SUCCESS : INVALID_HANDLE;
}

Status elapsed(float* milliseconds, void* start, void* end) {
    double from = static_cast<Handle*>(start)->milliseconds, to = static_cast<Handle*>(end)->milliseconds;
    *milliseconds = float(to - from);
    return from && to ? SUCCESS : INVALID_HANDLE;
}

// For tests: how often there has been a "launch", "upload", "download", "copy", "wait", "allocation", "free", "pinning",
// "capture" or "replay", a launch of the kernel with this name, or a "submission": a call that launches something.
// "graph" is the number of those that exist.
extern "C" long long stand_in_count(const char* what) {
    std::lock_guard<std::mutex> guard(mutex);
    return strcmp(what, "graph") ? counts[what] : graphs.size();
}

extern "C" int stand_in_current_card() { return current_card; }

// For tests: leaves this many bytes free on the first card.
extern "C" void stand_in_set_free_memory(size_t nbytes) {
    std::lock_guard<std::mutex> guard(mutex);
    capacity = used[0] + nbytes;
}

}  // namespace stand_in
