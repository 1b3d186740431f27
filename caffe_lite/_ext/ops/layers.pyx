"""Convolution, pooling and matrix products: the C layers of kernels/layers.h as Kernels. ops/layers/ drives them."""

import numpy as np

from libc.stdint cimport int32_t, int64_t

from caffe_lite._ext cimport cpu
from caffe_lite._ext.kernel cimport OK, Call, Kernel, out_of_memory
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
        int64_t scratch_floats, weight_floats

    ctypedef struct cl_layer_kernel:
        cl_layout (*layout)(const cl_layer* layer) noexcept nogil
        void (*pack)(const cl_layer* layer, const float* weights, const float* scales, float* packed) noexcept nogil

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

cdef const cl_layers* layers = <const cl_layers*>cpu.table("layers")
cdef const cl_matmul* matmul = <const cl_matmul*>cpu.table("matmul")

LANES, PANEL_LANES, MAX_LINKS = layers.lanes, layers.panel_lanes, CL_MAX_LINKS

# In the order of layers.h.
cdef tuple KINDS = (
    "direct", "winograd", "depthwise", "max_pool", "average_pool", "channel_map", "local_norm", "space_to_depth"
)
cdef tuple ACTIVATIONS = ("identity", "relu", "clamp", "slopes")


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


cdef class Layer:
    """A cl_layer, whose fields layers.h explains. One that has weights needs `use` before it runs."""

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
            layer.in_order = np.array_equal(offsets, np.arange(len(offsets)))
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
        cdef const float* factors = per_channel(scales, kept)
        cdef int64_t floats = self.kernel.layout(&self.layer).weight_floats
        cdef Storage packed = Storage(4 * floats)
        with nogil:
            self.kernel.pack(&self.layer, &source[0], factors, <float*>packed.buffer.data)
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


cdef class MatMul(Kernel):
    """a, b -> c: one product for each row of `offsets`, which gives where its two matrices start."""

    cdef cl_matrices shape
    cdef const int64_t[:, ::1] offsets
    cdef list kept

    def __init__(self, rows, columns, depth, offsets, *, transposed_a=False, transposed_b=False, bias=None,
                 activation=None, skips_zeros=False):
        self.kept, self.offsets = [], np.ascontiguousarray(offsets, np.int64)
        self.shape = cl_matrices(rows, columns, depth, transposed_a, transposed_b, skips_zeros,
                                 per_channel(bias, self.kept), activation_of(activation, self.kept))

    cdef int run(self, Call* call) noexcept nogil:
        if matmul.multiply(&self.shape, <float*>call.inputs[0].data, <float*>call.inputs[1].data,
                           <float*>call.outputs[0].data, &self.offsets[0, 0], self.offsets.shape[0]):
            return out_of_memory(call, 2 << 20)
        return OK
