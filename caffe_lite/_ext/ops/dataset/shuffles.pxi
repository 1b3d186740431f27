# Shuffling each run of so many items by itself.

cdef enum:
    LEHMER_MODULUS = 2147483647
    LEHMER_RANGE = LEHMER_MODULUS - 2


cdef inline void swap(int64_t* items, int64_t a, int64_t b) noexcept:
    items[a], items[b] = items[b], items[a]


def shuffle_runs(int64_t[::1] stream not None, int64_t[::1] items not None, int64_t run):
    cdef uint64_t key = next_key(&stream[0])
    cdef int64_t at, place = 0
    for at in range(items.shape[0]):
        swap(&items[0], at, at - <int64_t>(random_bits(key, at) % <uint64_t>(place + 1)))
        place = 0 if place + 1 == run else place + 1


cdef int64_t draw_below(int64_t* state, int64_t bound) noexcept:
    """Uniform, by rejection from Park and Miller's generator."""
    while True:
        state[0] = state[0] * 16807 % LEHMER_MODULUS
        if (state[0] - 1) // (LEHMER_RANGE // bound) < bound:
            return (state[0] - 1) // (LEHMER_RANGE // bound)


def fixed_permutation(int64_t count):
    """The one that Caffe2 takes for every shuffle of this many items. Where it can, one draw places two of them."""
    if count >= LEHMER_RANGE:
        raise KernelError(f"shuffling {count:,} records needs a random_seed", -1)
    permutation = np.arange(count, dtype=np.int64)
    cdef int64_t[::1] items = permutation
    cdef int64_t draw, at = 1, state = 1
    while at < count:
        if count * count <= LEHMER_RANGE and (count - at) % 2 == 0:
            draw = draw_below(&state, (at + 1) * (at + 2))
            swap(&items[0], at, draw // (at + 2))
            swap(&items[0], at + 1, draw % (at + 2))
            at += 2
        else:
            swap(&items[0], at, draw_below(&state, at + 1))
            at += 1
    return permutation
