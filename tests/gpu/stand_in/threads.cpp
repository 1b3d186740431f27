// Runs a block's threads as a plain loop on a stack of its own. A thread that waits keeps that stack, and the loop
// goes on with a new one. Each warp runs as far as it can before the next starts, which exposes a missing barrier.
#include <sys/mman.h>

#include <algorithm>

#include "card.h"

// Saves the callee-saved registers and stores the stack pointer in `*from`, then resumes the stack `to`.
extern "C" __attribute__((visibility("hidden"))) void switch_stack(void** from, void* to);

#if defined(__x86_64__)
constexpr int FRAME_WORDS = 8, RETURN_WORD = 6;
asm(".text\nswitch_stack:\n"
    "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
    "mov %rsp, (%rdi); mov %rsi, %rsp\n"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
    "pop %rax; jmp *%rax\n");
#elif defined(__aarch64__)
constexpr int FRAME_WORDS = 20, RETURN_WORD = 11;
asm(".text\nswitch_stack:\n"
    "sub sp, sp, #160\n"
    "stp x19, x20, [sp]; stp x21, x22, [sp, #16]; stp x23, x24, [sp, #32]; stp x25, x26, [sp, #48]\n"
    "stp x27, x28, [sp, #64]; stp x29, x30, [sp, #80]\n"
    "stp d8, d9, [sp, #96]; stp d10, d11, [sp, #112]; stp d12, d13, [sp, #128]; stp d14, d15, [sp, #144]\n"
    "mov x2, sp; str x2, [x0]; mov sp, x1\n"
    "ldp x19, x20, [sp]; ldp x21, x22, [sp, #16]; ldp x23, x24, [sp, #32]; ldp x25, x26, [sp, #48]\n"
    "ldp x27, x28, [sp, #64]; ldp x29, x30, [sp, #80]\n"
    "ldp d8, d9, [sp, #96]; ldp d10, d11, [sp, #112]; ldp d12, d13, [sp, #128]; ldp d14, d15, [sp, #144]\n"
    "add sp, sp, #160; ret\n");
#else
#error "the stand-in drivers run on x86-64 and aarch64"
#endif

namespace stand_in {

Running running;

namespace {

// Not a multiple of a page, so that the stacks' tops don't share cache sets.
constexpr size_t STACK_BYTES = (128 << 10) + 448;
constexpr uint64_t GARBAGE = 0xfff7a5a5fff7a5a5;

enum State : char { IDLE, READY, AT_EXCHANGE, AT_BARRIER };

struct Thread {
    void* stack;
    uint64_t mask, offered, received;
    unsigned source;
    State state;
};

Thread threads[1024];
char* stacks;
unsigned stacks_used, current, block_threads, warp_end;
void *scheduler, *finished;
const Kernel* kernel;
const char* arguments;
Exchange exchanged;
Tally tally, votes;

void loop() {
    kernel->run(arguments);
    switch_stack(&finished, scheduler);
}

// Starts threads from `running.next` on, until one waits or the block has none left.
void start_threads() {
    void** frame = reinterpret_cast<void**>(stacks + ++stacks_used * STACK_BYTES) - FRAME_WORDS;
    frame[RETURN_WORD] = reinterpret_cast<void*>(loop);
    current = ~0u;
    running.count = block_threads;
    switch_stack(&scheduler, frame);
}

Thread& self() { return threads[current == ~0u ? running.next - 1 : current]; }

// The stack of the next ready thread in the warp, or else the scheduler's.
void* next_ready(unsigned from) {
    for (; from < warp_end; from++) {
        if (threads[from].state == READY) {
            threads[from].state = IDLE;
            current = from;
            running.thread = running.order[from];
            return threads[from].stack;
        }
    }
    return scheduler;
}

void wait(Thread& thread, State state) {
    thread.state = state;
    switch_stack(&thread.stack, current == ~0u ? scheduler : next_ready(current + 1));
}

// Completes the exchange that a warp's lanes wait at; false if none does.
bool release_exchange(Thread* warp, unsigned lanes) {
    uint64_t present = 0, nonzero = 0, elsewhere = 0, expected = 0;
    for (unsigned lane = 0; lane < lanes; lane++) {
        bool here = warp[lane].state == AT_EXCHANGE;
        present |= uint64_t(here) << lane;
        nonzero |= uint64_t(here && warp[lane].offered) << lane;
        elsewhere |= uint64_t(warp[lane].state == AT_BARRIER) << lane;
        expected |= here ? warp[lane].mask : 0;
    }
    if (!present) return false;
    if (expected & elsewhere) abandon_kernel("a shuffle's mask names a lane that is waiting at __syncthreads");
    for (unsigned lane = 0; lane < lanes; lane++) {
        if (present >> lane & 1) {
            warp[lane].received = present >> warp[lane].source & 1 ? warp[warp[lane].source].offered : GARBAGE;
            warp[lane].state = READY;
        }
    }
    exchanged = {0, present, nonzero};
    return true;
}

// Runs a warp until each of its threads has ended or waits at a barrier.
void run_warp(unsigned first) {
    warp_end = std::min(first + running.lanes, block_threads);
    while (running.next < warp_end) start_threads();
    if (stacks_used == 1 && threads[running.next - 1].state == IDLE && current == ~0u) return;  // none waited
    running.count = 0;  // a thread that ends from now on starts no other
    do {
        for (void* stack; (stack = next_ready(first)) != scheduler;) switch_stack(&scheduler, stack);
    } while (release_exchange(threads + first, warp_end - first));
}

void run_block() {
    running.next = stacks_used = 0;
    for (;;) {
        votes = {};
        for (unsigned first = 0; first < block_threads; first += running.lanes) run_warp(first);
        if (!votes.all) return;
        tally = votes;
        for (unsigned at = 0; at < block_threads; at++)
            if (threads[at].state == AT_BARRIER) threads[at].state = READY;
    }
}

}  // namespace

Tally barrier(bool vote) {
    votes.yes += vote;
    votes.all++;
    wait(self(), AT_BARRIER);
    return tally;
}

Exchange exchange(uint64_t mask, uint64_t value, unsigned source) {
    Thread& thread = self();
    thread.mask = mask, thread.offered = value, thread.source = source;
    wait(thread, AT_EXCHANGE);
    return {thread.received, exchanged.present, exchanged.nonzero};
}

void run_grid(const Kernel& launched, Index grid, Index block, unsigned lanes, const char* given) {
    if (!stacks) {
        int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
        stacks = static_cast<char*>(mmap(nullptr, 1025 * STACK_BYTES, PROT_READ | PROT_WRITE, flags, -1, 0));
    }
    kernel = &launched, arguments = given;
    running.grid_size = grid, running.block_size = block, running.lanes = lanes;
    block_threads = block.x * block.y * block.z;
    for (unsigned at = 0; at < block_threads; at++) {
        running.order[at] = {at % block.x, at / block.x % block.y, at / block.x / block.y};
        threads[at].state = IDLE;
    }
    // Last block first: a kernel may not count on their order.
    for (unsigned z = grid.z; z--;)
        for (unsigned y = grid.y; y--;)
            for (unsigned x = grid.x; x--;) {
                running.block = {x, y, z};
                run_block();
            }
}

}  // namespace stand_in
