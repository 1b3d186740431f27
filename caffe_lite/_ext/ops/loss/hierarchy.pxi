# Hierarchical softmax. Inputs 0 to 2 are X [n, depth], W [rows, depth] and b [rows], and a node owns a run of rows.

cdef cl_map exp_row = vector.find_map("exp")
cdef const cl_embedding* embedding = <const cl_embedding*>cpu.table("embedding")

cdef struct Turn:  # at one node of a word's path
    int64_t first, count, taken


cdef inline int64_t depth_of(Call* call) noexcept nogil:
    return row_size(&call.inputs[1])


cdef inline int64_t logit_cost(Call* call) noexcept nogil:
    return 20 + depth_of(call) // 8


cdef float node_logits(
    Call* call, int64_t example, int64_t first, int64_t count, float* logits, float* shares
) noexcept nogil:
    """Writes a node's logits and their softmax, and gives the logarithm of the sum of their exponentials."""
    cdef int64_t at, depth = depth_of(call)
    cdef const float* x = floats(call.inputs) + example * depth
    cdef float total, largest = -INFINITY
    for at in range(count):
        logits[at] = <float>dot(x, floats(&call.inputs[1]) + (first + at) * depth, depth)
        logits[at] += floats(&call.inputs[2])[first + at]
        largest = max(largest, logits[at])
    for at in range(count):
        shares[at] = logits[at] - largest
    exp_row(shares, shares, count, 0, 0)
    total = <float>sum_of(shares, count)
    for at in range(count):
        shares[at] /= total
    return largest + logf(total)


cdef struct Walks:
    int64_t* paths  # of each example
    int64_t* offsets  # the running count of the rows on those


cdef class OnPaths(Kernel):
    """OnPaths(words, starts, turns): the base of loops along the paths of the words in input 3.

    Path i is the rows of `turns` [..., 3] from starts[i] up to starts[i + 1].
    """

    cdef IdTable table
    cdef int64_t[::1] memory
    cdef const int64_t[::1] starts
    cdef const int64_t[:, ::1] turns

    def __init__(self, words, starts, turns):
        self.starts, self.turns, self.memory = starts, turns, np.empty(2 * slots_for(len(words)), np.int64)
        self.table = empty_table(&self.memory[0], len(words))
        for path, word in enumerate(words):
            put(self.table, word, path)

    cdef inline Turn turn(self, int64_t at) noexcept nogil:
        return Turn(self.turns[at, 0], self.turns[at, 1], self.turns[at, 2])

    cdef int find_walks(self, Call* call, Walks* walks) noexcept nogil:
        cdef int64_t example, at, word, path, examples = call.inputs[3].size
        walks.paths = <int64_t*>temporary(call, 2 * examples + 1, sizeof(int64_t))
        if walks.paths == NULL:
            return FAILED
        walks.offsets = walks.paths + examples
        walks.offsets[0] = 0
        for example in range(examples):
            word = integer_at(&call.inputs[3], example)
            path = walks.paths[example] = slot_of(self.table, word).position
            if path < 0:
                return fail(call, 3, "word %lld, at position %lld, is not in the hierarchy", word, example)
            walks.offsets[example + 1] = walks.offsets[example]
            for at in range(self.starts[path], self.starts[path + 1]):
                walks.offsets[example + 1] += self.turn(at).count
        return OK


cdef class PathLoss(OnPaths):
    """X, W, b, words -> losses [n], and the logits and then the softmax of each node on each path"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef Walks walks
        cdef int64_t examples = call.inputs[3].size
        if self.find_walks(call, &walks) or size_rows(call, 1, 2 * walks.offsets[examples]):
            return FAILED
        return self.split(call, &walks, examples, walks.offsets[examples] // max(examples, 1) * logit_cost(call))

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const Walks* walks = <const Walks*>shared
        cdef int64_t example, at
        cdef float loss, log_sum
        for example in range(begin, end):
            logits, loss = floats(&call.outputs[1]) + 2 * walks.offsets[example], 0
            for at in range(self.starts[walks.paths[example]], self.starts[walks.paths[example] + 1]):
                turn = self.turn(at)
                log_sum = node_logits(call, example, turn.first, turn.count, logits, logits + turn.count)
                loss += capped(log_sum - logits[turn.taken])
                logits += 2 * turn.count
            floats(call.outputs)[example] = loss
        return OK


cdef class PathLossGradient(OnPaths):
    """X, W, b, words, PathLoss's second output, dlosses -> dX, dW, db, the logits' gradients in their places?

    With the logits' gradients as weights, dX is embedding bags of W's rows, and dW is bags of X's.
    """

    cdef int run(self, Call* call) noexcept nogil:
        cdef Walks walks
        cdef int64_t examples = call.inputs[3].size, rows = call.inputs[2].size
        if self.find_walks(call, &walks):
            return FAILED
        cdef int64_t count = walks.offsets[examples]
        if call.inputs[4].size != 2 * count:
            return fail(call, 4, "it has %lld items, but the labels' paths need %lld", call.inputs[4].size, 2 * count)
        cdef int64_t* ids = <int64_t*>temporary(call, 2 * count + rows + 2, sizeof(int64_t))
        cdef float* weights = <float*>temporary(call, 2 * count, sizeof(float))
        if ids == NULL or weights == NULL:
            return FAILED
        self.find_slopes(call, &walks, ids, weights)
        group_by_row(call, &walks, ids, weights, ids + 2 * count)
        if self.add_bags(call, 1, 0, examples, ids, weights, walks.offsets):
            return FAILED
        return self.add_bags(call, 0, 1, rows, ids + count, weights + count, ids + 2 * count)

    cdef void find_slopes(self, Call* call, const Walks* walks, int64_t* rows, float* slopes) noexcept nogil:
        """The row of each logit, and its gradient."""
        cdef int64_t example, at, way, place = 0
        if call.output_count > 3:
            clear(&call.outputs[3])
        for example in range(call.inputs[3].size):
            for at in range(self.starts[walks.paths[example]], self.starts[walks.paths[example] + 1]):
                turn = self.turn(at)
                shares = floats(&call.inputs[4]) + 2 * place + turn.count
                for way in range(turn.count):
                    rows[place + way] = turn.first + way
                    slopes[place + way] = floats(&call.inputs[5])[example] * (shares[way] - (way == turn.taken))
                if call.output_count > 3:
                    copy_bytes(floats(&call.outputs[3]) + 2 * place, slopes + place, turn.count * sizeof(float))
                place += turn.count

    cdef int add_bags(
        self, Call* call, int source, int target, int64_t count, const int64_t* ids, const float* weights,
        const int64_t* offsets
    ) noexcept nogil:
        cdef cl_bags bags
        if call.outputs[target].size == 0:
            return OK
        memset(&bags, 0, sizeof(bags))  # sums of float rows
        bags.width, bags.row_bytes = depth_of(call), depth_of(call) * sizeof(float)
        bags.table, bags.rows = call.inputs[source].data, call.inputs[source].size // bags.width
        bags.ids, bags.id_bytes, bags.weights, bags.offsets = ids, sizeof(int64_t), weights, offsets
        bags.output = floats(&call.outputs[target])
        return self.split(call, &bags, count, (1 + offsets[count] // count) * (4 + bags.width // 4))

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        embedding.reduce(<const cl_bags*>shared, begin, end)
        return OK


cdef void group_by_row(Call* call, const Walks* walks, int64_t* ids, float* slopes, int64_t* offsets) noexcept nogil:
    """Appends to `ids` and `slopes` the logits' examples and gradients, by row. Writes the rows' offsets, and db."""
    cdef int64_t example, at, to, rows = call.inputs[2].size, count = walks.offsets[call.inputs[3].size]
    memset(offsets, 0, (rows + 2) * sizeof(int64_t))
    clear(&call.outputs[2])
    for at in range(count):
        offsets[ids[at] + 2] += 1
        floats(&call.outputs[2])[ids[at]] += slopes[at]
    for at in range(rows):
        offsets[at + 2] += offsets[at + 1]
    for example in range(call.inputs[3].size):
        for at in range(walks.offsets[example], walks.offsets[example + 1]):
            to = count + offsets[ids[at] + 1]
            offsets[ids[at] + 1] += 1
            ids[to], slopes[to] = example, slopes[at]


cdef struct Visit:
    int64_t node
    float loss


cdef class TreeSearch(Kernel):
    """TreeSearch(nodes, children, beam): X, W, b -> the best int64 branches [n, top], or -1, and their losses

    A row of `nodes` has a node's first row, its number of branches, and the number of the first of those. `children`
    has the node that each branch leads to, or -1 for a word. Node 0 is the root.
    """

    cdef const int64_t[:, ::1] nodes
    cdef const int64_t[::1] children
    cdef int64_t widest
    cdef float beam

    def __init__(self, nodes, children, float beam):
        self.nodes, self.children, self.beam, self.widest = nodes, children, beam, nodes[:, 1].max()

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, call.outputs[0].shape[0], 8 * self.widest * logit_cost(call))

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t example, nbytes = self.nodes.shape[0] * sizeof(Visit) + 2 * self.widest * sizeof(float)
        cdef Visit* pending = <Visit*>cpu.scratch(nbytes)
        if pending == NULL:
            return out_of_memory(call, nbytes)
        for example in range(begin, end):
            self.search(call, example, pending, <float*>(pending + self.nodes.shape[0]))
        return OK

    cdef void search(self, Call* call, int64_t example, Visit* pending, float* logits) noexcept nogil:
        cdef int64_t at, way, branch, waiting = 1, found = 0, top = call.outputs[0].shape[1]
        cdef int64_t* best = <int64_t*>call.outputs[0].data + example * top
        cdef float* losses = floats(&call.outputs[1]) + example * top
        cdef float log_sum, step, loss
        pending[0] = Visit(0, 0)
        while waiting:
            waiting -= 1
            visit = pending[waiting]
            log_sum = node_logits(call, example, self.nodes[visit.node, 0], self.nodes[visit.node, 1], logits,
                                  logits + self.widest)
            for way in range(self.nodes[visit.node, 1]):
                step, branch = capped(log_sum - logits[way]), self.nodes[visit.node, 2] + way
                loss = visit.loss + step
                if not step < self.beam or (found == top and loss >= losses[top - 1]):  # losses only grow below
                    continue
                if self.children[branch] >= 0:
                    pending[waiting] = Visit(self.children[branch], loss)
                    waiting += 1
                found = min(found + 1, top)
                at = found - 1
                while at and losses[at - 1] > loss:
                    best[at], losses[at] = best[at - 1], losses[at - 1]
                    at -= 1
                best[at], losses[at] = branch, loss
        for at in range(found, top):
            best[at], losses[at] = -1, 0
