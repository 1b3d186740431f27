# The Jensen-Shannon divergence between coins.

cdef enum:
    COINS = 256  # whose logarithms are taken at a time

cdef cl_map log_row = vector.find_map("log")


cdef inline void find_sides(const float* p, int64_t count, float* sides) noexcept nogil:
    """Both sides' probabilities, kept from zero."""
    cdef int64_t at
    for at in range(count):
        sides[at], sides[count + at] = p[at] + <float>1e-20, (1 - p[at]) + <float>1e-20


cdef inline void find_logs(const float* p, const float* q, int64_t count, float* sides, float* logs) noexcept nogil:
    """The sides of the mean of p and q, of p, and of q, and the logarithms of the first two."""
    cdef int64_t at
    find_sides(p, count, sides + 2 * count)
    find_sides(q, count, sides + 4 * count)
    for at in range(2 * count):
        sides[at] = <float>0.5 * (sides[2 * count + at] + sides[4 * count + at])
    log_row(sides, logs, 4 * count, 0, 0)


cdef class CoinDivergence(Kernel):
    """p, q -> the divergences; or dloss, p, q -> dp"""

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, call.outputs[0].size, 6)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const Array* coins = &call.inputs[call.input_count - 2]
        cdef float[6 * COINS] sides, logs
        cdef int64_t at, n
        while begin < end:
            n, y = min(end - begin, <int64_t>COINS), floats(call.outputs) + begin
            find_logs(floats(coins) + begin, floats(coins + 1) + begin, n, sides, logs)
            if call.input_count == 3:
                for at in range(n):
                    y[at] = <float>0.5 * floats(call.inputs)[begin + at] * (
                        (logs[2 * n + at] - logs[at]) - (logs[3 * n + at] - logs[n + at]))
            else:
                log_row(&sides[4 * n], &logs[4 * n], 2 * n, 0, 0)
                for at in range(2 * n):
                    logs[at] = (sides[2 * n + at] * (logs[2 * n + at] - logs[at])
                                + sides[4 * n + at] * (logs[4 * n + at] - logs[at]))
                for at in range(n):
                    y[at] = <float>0.5 * (logs[at] + logs[n + at])
            begin += n
        return OK
