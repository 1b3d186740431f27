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
#include <string>

namespace stand_in {

thread_local int current_card = -1;

namespace {

constexpr unsigned char GARBAGE = 0xf7;  // a huge negative float or integer
constexpr size_t ALIGNMENT = 256;

struct Allocation { size_t nbytes, mapped; char* mapping; int card; };
struct Handle { int card; double milliseconds; };  // a stream, or an event
struct Module { int card; const Kernel* kernels; };
struct Function { int card; const Kernel* kernel; };

// Never destroyed: a driver may be called while the process exits.
std::mutex& mutex = *new std::mutex;
auto& allocations = *new std::map<const char*, Allocation>;
auto& counts = *new std::map<std::string, long long>;
size_t capacity = size_t(4) << 30, used[CARDS];
pid_t owner;

sigjmp_buf escape;
thread_local bool in_kernel;
const char* fault;
struct sigaction earlier[NSIG];

Status refuse(Status status, const char* subject, const char* why) {
    fprintf(stderr, "stand-in GPU: %s: %s\n", subject, why);
    return status;
}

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

bool on_card(const void* address, size_t nbytes) {
    auto found = containing(address, nbytes);
    return found && found->card == current_card;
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

}  // namespace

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

Status upload(void* target, const void* source, size_t nbytes, void* stream) {
    ENTER(stream);
    if (!on_card(target, nbytes) || on_card(source, 1)) return refuse(INVALID_VALUE, "upload", "wrong memory");
    memcpy(target, source, nbytes), counts["upload"]++;
    return SUCCESS;
}

Status download(void* target, const void* source, size_t nbytes, void* stream) {
    ENTER(stream);
    if (!on_card(source, nbytes) || on_card(target, 1)) return refuse(INVALID_VALUE, "download", "wrong memory");
    memcpy(target, source, nbytes), counts["download"]++;
    return SUCCESS;
}

Status copy(void* target, const void* source, size_t nbytes, void* stream) {
    ENTER(stream);
    auto to = static_cast<char*>(target);
    auto from = static_cast<const char*>(source);
    if (!on_card(to, nbytes) || !on_card(from, nbytes)) return refuse(INVALID_VALUE, "copy", "not device memory");
    if (to < from + nbytes && from < to + nbytes) return refuse(INVALID_VALUE, "copy", "the two overlap");
    memcpy(to, from, nbytes), counts["copy"]++;
    return SUCCESS;
}

Status fill(void* target, int byte, size_t nbytes, void* stream) {
    ENTER(stream);
    if (!on_card(target, nbytes)) return refuse(INVALID_VALUE, "memset", "not device memory");
    memset(target, byte, nbytes);
    return SUCCESS;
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

Status create_handle(void** handle) {
    ENTER(NO_HANDLE);
    *handle = new Handle{current_card, 0};
    return SUCCESS;
}

Status synchronize(void* handle) {
    ENTER(handle);
    counts["wait"]++;
    return SUCCESS;
}

Status record_event(void* event, void* stream) {
    ENTER(stream);
    std::chrono::duration<double, std::milli> now = std::chrono::steady_clock::now().time_since_epoch();
    static_cast<Handle*>(event)->milliseconds = now.count();
    return static_cast<Handle*>(event)->card == current_card ? SUCCESS : INVALID_HANDLE;
}

Status elapsed(float* milliseconds, void* start, void* end) {
    double from = static_cast<Handle*>(start)->milliseconds, to = static_cast<Handle*>(end)->milliseconds;
    *milliseconds = float(to - from);
    return from && to ? SUCCESS : INVALID_HANDLE;
}

// For tests: how often there has been a "launch", "upload", "download", "copy", "wait", "allocation" or "free", or a
// launch of the kernel with this name.
extern "C" long long stand_in_count(const char* what) {
    std::lock_guard<std::mutex> guard(mutex);
    return counts[what];
}

// For tests: leaves this many bytes free on the first card.
extern "C" void stand_in_set_free_memory(size_t nbytes) {
    std::lock_guard<std::mutex> guard(mutex);
    capacity = used[0] + nbytes;
}

}  // namespace stand_in
