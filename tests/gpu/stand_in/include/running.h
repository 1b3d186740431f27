// What a compiled kernel and the stand-in card share: the running thread, and the ways in which it waits.
#pragma once
#include <cstddef>
#include <cstdint>

namespace stand_in {

struct Index { unsigned x, y, z; };

// One kernel runs at a time in a process.
struct Running {
    Index thread, block, block_size, grid_size;
    unsigned next, count;  // of the block's threads: the first that has not started, and all
    unsigned lanes;
    Index order[1024];
};
extern Running running;

// Waits for the block; gives the number of threads whose `vote` was true, and of those that waited.
struct Tally { int yes, all; };
Tally barrier(bool vote);

// Waits for the warp; gives the value that lane `source` offered, and which lanes came and offered nonzero.
struct Exchange { uint64_t value, present, nonzero; };
Exchange exchange(uint64_t mask, uint64_t value, unsigned source);

struct Parameter { size_t offset; bool is_pointer; };

struct Kernel {
    const char* name;
    unsigned most_threads;
    void (*run)(const char* arguments);  // runs threads, until none is left to start
    size_t argument_bytes;
    const Parameter* parameters;
    size_t parameter_count;
};

}  // namespace stand_in
