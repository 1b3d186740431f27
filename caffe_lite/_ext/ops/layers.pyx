"""Convolution, pooling and matrix products: the C layers of kernels/layers.h as Kernels. ops/layers/ drives them."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from caffe_lite._ext cimport cpu
from caffe_lite._ext.kernel cimport FAILED, OK, Call, Kernel, out_of_memory, temporary
from caffe_lite._ext.storage cimport Storage


cdef extern from "chain.h" nogil:
    enum:
        CL_CHANNEL_SLACK
        CL_MAX_LINKS

    ctypedef struct cl_axis:
        int64_t size, steps, kernel, stride, dilation, before

    ctypedef struct cl_activation:
        int kind
        float low, high
        const float* slopes

    ctypedef struct cl_layer:
        int kind, planar, count_padding, gives_scale, skips_zeros, in_order
        int64_t batch, inputs, outputs, groups, block, staged_rows, points, tile, neighbours
        cl_axis y, x
        const float* weights
        const float* bias
        const float* scale
        const float* shift
        const int32_t* offsets
        cl_activation activation, prologue
        float alpha, beta, norm_bias

    ctypedef struct cl_image:
        float* data
        int64_t pitch, row_pitch, ring

    ctypedef struct cl_layout:
        int64_t parts, scratch_floats, weight_floats

    ctypedef struct cl_weights:
        const float* data
        const float* scales
        const int64_t* outputs
        const int64_t* inputs
        int outputs_in_order, inputs_in_order

    ctypedef struct cl_layer_kernel:
        cl_layout (*layout)(const cl_layer* layer) noexcept nogil
        int (*pack)(const cl_layer* layer, const cl_weights* weights, int64_t part, float* packed) noexcept nogil

    ctypedef struct cl_layers:
        const cl_layer_kernel** kinds
        int lanes, panel_lanes

    ctypedef struct cl_link:
        const cl_layer* layer
        const cl_layer_kernel* kernel
        cl_layout layout
        int64_t band

cdef extern from "matmul.h" nogil:
    ctypedef struct cl_matrices:
        int64_t rows, columns, depth
        int transposed_a, transposed_b, skips_zeros
        const float* bias
        cl_activation activation

    ctypedef struct cl_matmul:
        int (*multiply)(const cl_matrices* shape, const float* a, const float* b, float* c, const int64_t* offsets,
                        int64_t count) noexcept nogil

cdef extern from "filters.h" nogil:
    ctypedef struct cl_correlation:
        int64_t batch, groups, rows, columns, pixels, image_floats, group_floats, points, channel_step, tap_step
        const int32_t* windows
        const int64_t* taps
        int channels_last, depthwise
        cl_axis y, x

    ctypedef struct cl_filters:
        int64_t (*work_floats)(const cl_correlation* shape) noexcept nogil
        int (*correlate)(
            const cl_correlation* shape, const float* x, const float* dy, float* dw, float* work) noexcept nogil

cdef enum:
    WORTH_THE_POOL = 1 << 14  # floats to pack

cdef const cl_filters* filters = <const cl_filters*>cpu.table("filters")
cdef const cl_layers* layers = <const cl_layers*>cpu.table("layers")
cdef const cl_matmul* matmul = <const cl_matmul*>cpu.table("matmul")

LANES, PANEL_LANES, MAX_LINKS = layers.lanes, layers.panel_lanes, CL_MAX_LINKS

# In the order of layers.h.
cdef tuple KINDS = (
    "direct", "winograd", "depthwise", "max_pool", "average_pool", "channel_map", "local_norm", "space_to_depth"
)
cdef tuple ACTIVATIONS = ("identity", "relu", "clamp", "slopes", "hard_swish")


cdef const float* per_channel(values, list kept) except? NULL:
    """A copy with slack after it, which `kept` keeps alive."""
    if values is None:
        return NULL
    padded = np.zeros(len(values) + CL_CHANNEL_SLACK, np.float32)
    padded[:len(values)] = values
    kept.append(padded)
    cdef const float[::1] view = padded
    return &view[0]


cdef cl_activation activation_of(activation, list kept) except *:
    if activation is None:
        return cl_activation(0, 0, 0, NULL)
    slopes = per_channel(activation.slopes, kept)
    return cl_activation(ACTIVATIONS.index(activation.kind), activation.low, activation.high, slopes)


cdef cl_axis axis_of(axis) except *:
    return cl_axis(axis.size, axis.steps, axis.kernel, axis.stride, axis.dilation, axis.before)


cdef bint in_order(table):
    return np.array_equal(table, np.arange(len(table)))


cdef cl_weights weights_of(outputs, inputs, list kept) except *:
    """With copies of the two tables, and as yet no data."""
    outputs, inputs = np.array(outputs, np.int64).reshape(-1), np.array(inputs, np.int64).reshape(-1)
    kept += [outputs, inputs]
    cdef const int64_t[::1] by_output = outputs, by_input = inputs
    return cl_weights(NULL, NULL, &by_output[0], &by_input[0], in_order(outputs - by_output[0]), in_order(inputs))


cdef struct Packing:
    const cl_layer* layer
    const cl_layer_kernel* kernel
    cl_weights weights
    float* packed
    int64_t spoilt  # the parts with a weight that is not finite


cdef int pack_part(void* context, int64_t part) noexcept nogil:
    cdef Packing* job = <Packing*>context
    if not job.kernel.pack(job.layer, &job.weights, part, job.packed):
        cpu.take_ticket(&job.spoilt)
    return 0


cdef class Layer:
    """A cl_layer, whose fields layers.h explains. One that has weights needs `use`, or a LiveChain."""

    cdef cl_layer layer
    cdef const cl_layer_kernel* kernel
    cdef list kept

    def __init__(
        self, str kind, batch, y, x, inputs, outputs, *, groups=1, bias=None, activation=None, scale=None, shift=None,
        prologue=None, offsets=None, block=0, planar=False, staged_rows=0, points=0, tile=1,
        count_padding=False, neighbours=0, alpha=0, beta=0, norm_bias=0, gives_scale=False, skips_zeros=False,
    ):
        cdef cl_layer* layer = &self.layer
        cdef const int32_t[::1] offsets_view
        self.kept = [offsets]
        layer.kind, layer.batch, layer.y, layer.x = KINDS.index(kind), batch, axis_of(y), axis_of(x)
        layer.inputs, layer.outputs, layer.groups = inputs, outputs, groups
        layer.bias, layer.activation = per_channel(bias, self.kept), activation_of(activation, self.kept)
        layer.scale, layer.shift = per_channel(scale, self.kept), per_channel(shift, self.kept)
        layer.prologue = activation_of(prologue, self.kept)
        layer.block, layer.planar, layer.staged_rows = block, planar, staged_rows
        layer.points, layer.tile, layer.count_padding = points, tile, count_padding
        layer.neighbours, layer.alpha, layer.beta, layer.norm_bias = neighbours, alpha, beta, norm_bias
        layer.gives_scale, layer.skips_zeros = gives_scale, skips_zeros
        if offsets is not None:
            offsets_view = offsets
            layer.offsets = &offsets_view[0]
            layer.in_order = in_order(offsets)
        self.kernel = layers.kinds[layer.kind]

    @property
    def kind(self):
        return KINDS[self.layer.kind]

    @property
    def tile(self):
        return self.layer.tile

    def pack(self, weights, scales):
        """Weights [outputs, inputs / groups, height, width], each output's times its scale, in this layer's layout."""
        cdef const float[::1] source = np.ascontiguousarray(weights, np.float32).reshape(-1)
        cdef list kept = []
        cdef int64_t depth = source.shape[0] // self.layer.outputs, part
        cdef cl_weights view = weights_of(np.arange(self.layer.outputs) * depth, np.arange(depth), kept)
        view.data, view.scales = &source[0], per_channel(scales, kept)
        cdef cl_layout layout = self.kernel.layout(&self.layer)
        cdef Storage packed = Storage(4 * layout.weight_floats)
        with nogil:
            for part in range(layout.parts):
                self.kernel.pack(&self.layer, &view, part, <float*>packed.buffer.data)
        return packed

    def use(self, Storage packed not None):
        self.kept.append(packed)
        self.layer.weights = <const float*>packed.buffer.data


cdef class Chain(Kernel):
    """Chain(layers, bands, places): input [, residual] -> output, through layers that take `bands` slabs at a time.

    `places` gives, for the input, the output and the residual if any, the floats before the first channel and
    between pixels.
    """

    cdef readonly tuple layers
    cdef cl_link links[CL_MAX_LINKS]
    cdef int count, images
    cdef int64_t starts[3]
    cdef int64_t pitches[3]

    def __init__(self, layers, bands, places):
        cdef Layer layer
        cdef cl_link* link
        self.layers, self.count, self.images = tuple(layers), len(layers), len(places)
        if not (0 < self.count <= CL_MAX_LINKS and 2 <= self.images <= 3):
            raise ValueError("a chain has too few or too many layers or images")
        for at, layer in enumerate(layers):
            link = &self.links[at]
            link.layer, link.kernel, link.band = &layer.layer, layer.kernel, bands[at]
            link.layout = layer.kernel.layout(&layer.layer)
        for at, (start, pitch) in enumerate(places):
            self.starts[at], self.pitches[at] = start, pitch

    cdef int run(self, Call* call) noexcept nogil:
        cdef cl_image images[3]
        cdef int64_t width
        cdef void* data
        cdef int at
        images[2] = cl_image(NULL, 0, 0, 0)
        for at in range(self.images):
            data = call.outputs[0].data if at == 1 else call.inputs[at // 2].data
            width = self.links[self.count - 1].layer.x.steps if at else self.links[0].layer.x.size
            images[at] = cl_image(<float*>data + self.starts[at], self.pitches[at], self.pitches[at] * width, 0)
        if cpu.run_chain(self.links, self.count, images):
            return out_of_memory(call, 4 * self.links[0].layout.scratch_floats)
        return OK


cdef const float* with_slack(Call* call, int index) noexcept nogil:
    """As `per_channel`, for an input. On NULL the error is set."""
    cdef int64_t count = call.inputs[index].size
    cdef float* copy = <float*>temporary(call, count + CL_CHANNEL_SLACK, sizeof(float))
    if copy:
        memcpy(copy, call.inputs[index].data, count * sizeof(float))
        memset(copy + count, 0, CL_CHANNEL_SLACK * sizeof(float))
    return copy


cdef class LiveChain(Chain):
    """LiveChain(layers, bands, places, outputs, inputs, home=None): input, weights [, bias] -> output.

    The last layer's weights are packed as it runs, through the tables of a cl_weights. Given `home`, their Storage,
    it keeps them packed until that is written.
    """

    cdef Packing packing
    cdef Storage home, packed
    cdef const void* packed_from  # NULL while nothing is kept
    cdef uint64_t version
    cdef bint may_skip_zeros
    cdef list tables

    def __init__(self, layers, bands, places, outputs, inputs, Storage home=None):
        super().__init__(layers, bands, places)
        cdef cl_link* last = &self.links[self.count - 1]
        self.tables, self.home, self.may_skip_zeros = [], home, last.layer.skips_zeros
        self.packing = Packing(last.layer, last.kernel, weights_of(outputs, inputs, self.tables), NULL, 0)
        if home is not None:
            if home.derived_version != home.buffer.version:
                home.derived = None
            self.packed = Storage(4 * last.layout.weight_floats)
            self.packing.packed = <float*>self.packed.buffer.data

    cdef bint is_packed(self, const char* weights) noexcept nogil:
        """Notes the weights' version for the next time."""
        if self.home is None:
            return False
        cdef bint same = weights == self.packed_from and self.version == self.home.buffer.version
        cdef bint watchable = 0 <= weights - self.home.buffer.data < self.home.buffer.nbytes
        self.packed_from = weights if watchable and not self.home.buffer.outside_writers else NULL
        self.version = self.home.buffer.version
        return same

    cdef int run(self, Call* call) noexcept nogil:
        cdef cl_layer* layer = <cl_layer*>self.packing.layer
        cdef cl_layout layout = self.links[self.count - 1].layout
        cdef int64_t part
        if call.input_count > 2:
            layer.bias = with_slack(call, 2)
            if layer.bias == NULL:
                return FAILED
        if self.home is None:
            self.packing.packed = <float*>temporary(call, layout.weight_floats, sizeof(float))
            if self.packing.packed == NULL:
                return FAILED
        if not self.is_packed(<const char*>call.inputs[1].data):
            self.packing.weights.data, self.packing.spoilt = <const float*>call.inputs[1].data, 0
            if layout.weight_floats >= WORTH_THE_POOL:
                cpu.parallel(layout.parts, pack_part, &self.packing)
            else:
                for part in range(layout.parts):
                    pack_part(&self.packing, part)
            layer.weights, layer.skips_zeros = self.packing.packed, self.may_skip_zeros and not self.packing.spoilt
        return Chain.run(self, call)


cdef class MatMul(Kernel):
    """a, b [, bias] -> c: one product for each row of `offsets`, which gives where its two matrices start."""

    cdef cl_matrices shape
    cdef const int64_t[:, ::1] offsets
    cdef bint takes_bias  # from the third input
    cdef list kept

    def __init__(self, rows, columns, depth, offsets, *, transposed_a=False, transposed_b=False, bias=None,
                 activation=None, skips_zeros=False, takes_bias=False):
        self.kept, self.offsets, self.takes_bias = [], np.ascontiguousarray(offsets, np.int64), takes_bias
        self.shape = cl_matrices(rows, columns, depth, transposed_a, transposed_b, skips_zeros,
                                 per_channel(bias, self.kept), activation_of(activation, self.kept))

    cdef int run(self, Call* call) noexcept nogil:
        if self.takes_bias:
            self.shape.bias = with_slack(call, 2)
            if self.shape.bias == NULL:
                return FAILED
        if matmul.multiply(&self.shape, <float*>call.inputs[0].data, <float*>call.inputs[1].data,
                           <float*>call.outputs[0].data, &self.offsets[0, 0], self.offsets.shape[0]):
            return out_of_memory(call, 2 << 20)
        return OK


cdef class Correlation(Kernel):
    """x, dy -> dw, none of them empty: a cl_correlation, whose fields filters.h explains."""

    cdef cl_correlation shape
    cdef const int32_t[::1] windows
    cdef const int64_t[::1] taps

    def __init__(self, batch, groups, rows, columns, *, windows=None, taps=None, image_floats=0, group_floats=0,
                 channels_last=False, depthwise=False, points=0, axes=(), channel_step=0, tap_step=0):
        cdef cl_correlation* shape = &self.shape
        shape.batch, shape.groups, shape.rows, shape.columns, shape.points = batch, groups, rows, columns, points
        if points:
            shape.y, shape.x = axis_of(axes[0]), axis_of(axes[1])
            shape.channel_step, shape.tap_step = channel_step, tap_step
            return
        self.windows, self.taps = np.ravel(windows).astype(np.int32), np.ravel(taps).astype(np.int64)
        shape.pixels, shape.windows, shape.taps = self.windows.shape[0], &self.windows[0], &self.taps[0]
        shape.image_floats, shape.group_floats = image_floats, group_floats
        shape.channels_last, shape.depthwise = channels_last, depthwise

    cdef int run(self, Call* call) noexcept nogil:
        cdef float* work = <float*>temporary(call, filters.work_floats(&self.shape), sizeof(float))
        if work == NULL:
            return FAILED
        if filters.correlate(&self.shape, <float*>call.inputs[0].data, <float*>call.inputs[1].data,
                             <float*>call.outputs[0].data, work):
            return out_of_memory(call, 2 << 20)
        return OK
