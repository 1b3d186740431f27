"""Convolution, pooling and matrix products: the layers of kernels/layers.h as Kernels, for ops/engines/layers/."""

import math
from collections import namedtuple

import numpy as np

from libc.math cimport nearbyintf
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcmp, memcpy, memset

from caffe_lite._ext cimport cpu
from caffe_lite._ext.array cimport MAX_RANK
from caffe_lite._ext.kernel cimport FAILED, OK, Call, Kernel, Sized, out_of_memory, temporary
from caffe_lite._ext.loops cimport Loop
from caffe_lite._ext.storage cimport Storage


cdef extern from "chain.h" nogil:
    enum:
        CL_CHANNEL_SLACK
        CL_MAX_LINKS
        CL_DIRECT
        CL_WINOGRAD
        CL_WINOGRAD_ROWS
        CL_INTEGER
        CL_CODED_PRODUCT
        CL_INT8
        CL_MOST_EXCEPTIONS
        CL_FLOAT28_SLACK

    ctypedef struct cl_axis:
        int64_t size, steps, kernel, stride, dilation, before

    ctypedef struct cl_activation:
        int kind
        float low, high, rise, middle, shift
        const float* slopes

    ctypedef struct cl_coding:
        int type
        float scale
        int32_t zero

    ctypedef struct cl_float28:
        float unit
        float* exceptions

    ctypedef struct cl_balance:
        float* factors
        float* terms
        float* gains
        int32_t* pairs

    ctypedef struct cl_layer:
        int kind, planar, count_padding, gives_scale, skips_zeros, in_order, narrow, from_planes, small_quads
        int transposed, fold
        int64_t batch, inputs, outputs, groups, block, staged_rows, points, tile, segment, neighbours
        cl_axis y, x
        const cl_axis* depths
        int64_t depth_count
        const float* weights
        const float* direct
        const float* bias
        const float* scale
        const float* shift
        const int32_t* offsets
        const int32_t* in_turn
        cl_float28 float28
        cl_balance balance
        cl_activation activation, prologue
        cl_coding input, output, own, residual
        int64_t channels, word_items
        const int32_t* weight_zeros
        const int32_t* weight_sums
        const void* table
        const uint8_t* entries
        float alpha, beta, norm_bias, paired_cost

    ctypedef struct cl_image:
        float* data
        int64_t pitch, row_pitch, ring, itemsize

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
        int lanes, panel_lanes, quads_flip, has_small_quads
        int (*word_items)() noexcept nogil
        void (*find_range)(const float* items, int64_t count, float* range) noexcept nogil
        void (*balance)(const cl_layer* layer, int64_t part, float* packed, const cl_balance* balance) noexcept nogil
        int (*to_halves)(const float* floats, int64_t count, uint16_t* to) noexcept nogil
        float (*unit_of_28)(const float* weights, int64_t count) noexcept nogil
        int64_t (*to_float28)(float* weights, int64_t count, const cl_float28* format, int64_t room) noexcept nogil
        void (*from_float28)(const uint8_t* codes, int64_t count, const cl_float28* format, float* to) noexcept nogil

    ctypedef struct cl_link:
        const cl_layer* layer
        const cl_layer_kernel* kernel
        cl_layout layout
        int64_t band

cdef enum:
    WORTH_THE_POOL = 1 << 14  # floats to pack
    WORTH_NARROWING = 1 << 16  # weights; fewer stay in cache

cdef double LEAST_PAIRED_SHARE = 0.6  # of the parts; with fewer, balancing the rows costs more than it gains

cdef const cl_layers* layers = <const cl_layers*>cpu.table("layers")

LANES, PANEL_LANES, MAX_LINKS = layers.lanes, layers.panel_lanes, CL_MAX_LINKS
WORD_ITEMS, QUADS_FLIP = layers.word_items(), layers.quads_flip
HAS_FLOAT28 = layers.to_float28 != NULL
CAN_BALANCE, HAS_SMALL_QUADS = layers.balance != NULL, layers.has_small_quads != 0

# In the order of layers.h.
cdef tuple KINDS = (
    "direct", "winograd", "winograd_rows", "depthwise", "max_pool", "average_pool", "channel_map", "local_norm",
    "space_to_depth", "repeat", "quantize", "dequantize", "integer", "integer_winograd", "integer_depthwise",
    "byte_max_pool", "byte_average_pool", "byte_map", "lookup", "byte_shuffle", "coded_product", "rounded_product",
    "sparse_row", "unfold",
)
cdef tuple ACTIVATIONS = ("identity", "relu", "clamp", "slopes", "hard_swish", "swish", "gelu", "fast_gelu")
cdef tuple CODINGS = ("float32", "uint8", "int8", "int32")
cdef tuple WEIGHT_TYPES = ("float32", "bfloat16", "float16", "float28", "uint8")


cdef const float* per_channel(values, list kept, dtype=np.float32) except? NULL:
    """A copy with slack after it, which `kept` keeps alive."""
    if values is None:
        return NULL
    padded = np.zeros(len(values) + CL_CHANNEL_SLACK, dtype)
    padded[:len(values)] = values
    kept.append(padded)
    cdef const float[::1] view = padded.view(np.float32)
    return &view[0]


cdef cl_activation activation_of(activation, list kept) except *:
    if activation is None:
        return cl_activation(0, 0, 0, 0, 0, 0, NULL)
    cdef double scale = activation.scale
    low, high = sorted([0, scale]) if activation.kind == "hard_swish" else (activation.low, activation.high)
    slopes = per_channel(activation.slopes, kept)
    return cl_activation(ACTIVATIONS.index(activation.kind), low, high, scale / 6, scale / 2, activation.shift, slopes)


cdef cl_coding coding_of(coding) except *:
    if coding is None:
        return cl_coding(0, 1, 0)
    return cl_coding(CODINGS.index(coding.dtype.name), coding.scale, coding.zero + 128 * (coding.dtype == np.int8))


cdef int link_axis(Sized owner, cl_axis* field, axis) except -1:
    field.stride, field.dilation = axis.stride, axis.dilation
    owner.link(&field.size, axis.size)
    owner.link(&field.steps, axis.steps)
    owner.link(&field.kernel, axis.kernel)
    return owner.link(&field.before, axis.before)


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
    cl_balance* balance  # NULL unless they are to be balanced


cdef int pack_part(void* context, int64_t part) noexcept nogil:
    cdef Packing* job = <Packing*>context
    if not job.kernel.pack(job.layer, &job.weights, part, job.packed):
        cpu.take_ticket(&job.spoilt)
    if job.balance:
        layers.balance(job.layer, part, job.packed, job.balance)
    return 0


# Packed weights, and the name of their type.
Packed = namedtuple("Packed", "storage dtype finite balance float28", defaults=[None, None])

# A cl_balance's arrays.
Balance = namedtuple("Balance", "factors terms gains pairs")


cdef void* address_of(array):
    return <void*><size_t>array.ctypes.data


cdef cl_balance balance_of(arrays) except *:
    return cl_balance(<float*>address_of(arrays.factors), <float*>address_of(arrays.terms),
                      <float*>address_of(arrays.gains), <int32_t*>address_of(arrays.pairs))


cdef common_gains(by_part):
    """What holds for all parts that pair: the mean, unless one of them has far smaller weights for that input."""
    return np.pad(np.minimum(by_part.mean(0), 3 * by_part.min(0)), (0, CL_CHANNEL_SLACK))


include "layers/narrowing.pxi"


cdef class Layer(Sized):
    """A cl_layer, whose fields layers.h explains. One that has weights needs `use`, or a LiveChain.

    `sources` gives the place of each input channel in a pixel, if they are not in order.
    """

    cdef cl_layer layer
    cdef const cl_layer_kernel* kernel
    cdef list kept
    cdef cl_axis depths[MAX_RANK]
    cdef const int64_t* sources
    cdef int32_t* offsets
    cdef int64_t offsets_for[3]  # the channels, and the steps between taps' rows and between channels

    def __init__(
        self, str kind, batch, y, x, inputs, outputs, *, groups=1, bias=None, activation=None, scale=None, shift=None,
        prologue=None, sources=None, block=0, planar=False, staged_rows=0, points=0, tile=1, segment=0,
        count_padding=False, neighbours=0, alpha=0, beta=0, norm_bias=0, gives_scale=False, skips_zeros=False,
        input=None, output=None, own=None, residual=None, channels=0, word_items=0, weight_zeros=None, weight_sums=None,
        table=None, from_planes=False, paired_cost=1, small_quads=False, transposed=False, fold=0, depths=(),
        entries=None,
    ):
        cdef cl_layer* layer = &self.layer
        cdef const int64_t[::1] places
        cdef const int32_t[::1] in_turn
        self.kept = []
        layer.kind, layer.groups = KINDS.index(kind), groups
        link_axis(self, &layer.y, y)
        link_axis(self, &layer.x, x)
        for at, axis in enumerate(depths):
            link_axis(self, &self.depths[at], axis)
        layer.depths, layer.depth_count = self.depths, len(depths)
        self.link(&layer.batch, batch)
        self.link(&layer.inputs, inputs)
        self.link(&layer.outputs, outputs)
        self.link(&layer.block, block)
        self.link(&layer.staged_rows, staged_rows)
        self.link(&layer.neighbours, neighbours)
        layer.bias, layer.activation = per_channel(bias, self.kept), activation_of(activation, self.kept)
        layer.scale, layer.shift = per_channel(scale, self.kept), per_channel(shift, self.kept)
        layer.prologue, layer.planar = activation_of(prologue, self.kept), planar
        layer.points, layer.tile, layer.count_padding = points, tile, count_padding
        layer.alpha, layer.beta, layer.norm_bias = alpha, beta, norm_bias
        layer.gives_scale, layer.skips_zeros, layer.transposed = gives_scale, skips_zeros, transposed
        if sources is not None:
            places = np.ascontiguousarray(sources, np.int64)
            self.kept.append(places)
            self.sources = &places[0]
        layer.input, layer.output, layer.own = coding_of(input), coding_of(output), coding_of(own)
        layer.residual, layer.channels, layer.word_items = coding_of(residual), channels, word_items
        layer.weight_zeros = <const int32_t*>per_channel(weight_zeros, self.kept, np.int32)
        layer.weight_sums = <const int32_t*>per_channel(weight_sums, self.kept, np.int32)
        layer.table, layer.from_planes = per_channel(table, self.kept, np.int32), from_planes
        if entries is not None:
            layer.entries = <const uint8_t*>per_channel(entries.view(np.int32), self.kept, np.int32)
        layer.segment, layer.paired_cost, layer.small_quads, layer.fold = segment, paired_cost, small_quads, fold
        if layer.kind in (CL_WINOGRAD_ROWS, CL_CODED_PRODUCT):
            in_turn = np.arange(layer.inputs * layer.x.kernel, dtype=np.int32)
            self.kept.append(in_turn)
            layer.in_turn = &in_turn[0]
        self.kernel = layers.kinds[layer.kind]
        self.reshape()

    def __dealloc__(self):
        free(self.offsets)

    cdef void reshape(self) noexcept nogil:
        """Fills the table of offsets, which stays NULL if there is no memory for it."""
        cdef cl_layer* layer = &self.layer
        cdef int64_t height = layer.y.kernel, width = layer.x.kernel, channels = layer.inputs // layer.groups
        if layer.kind == CL_WINOGRAD:
            height, width, channels = 1, 1, layer.inputs
        elif layer.kind not in (CL_DIRECT, CL_WINOGRAD_ROWS, CL_INTEGER):
            return
        cdef int64_t reach = (layer.x.steps - 1) * layer.x.stride + (width - 1) * layer.x.dilation + 1
        cdef int64_t column_step = 1 if layer.planar else layer.inputs
        cdef int64_t[3] steps = [layer.inputs, reach * column_step if height > 1 else 0,
                                 layer.staged_rows * reach if layer.planar else 1]
        if layer.offsets and memcmp(steps, self.offsets_for, sizeof(steps)) == 0:
            return
        memcpy(self.offsets_for, steps, sizeof(steps))
        cdef int32_t* to = <int32_t*>realloc(self.offsets, (layer.inputs * height * width + 1) * sizeof(int32_t))
        layer.offsets = to
        if to == NULL:
            return
        self.offsets = to
        cdef int64_t group, row, column, channel, tap
        for group in range(layer.inputs // channels):
            for row in range(height):
                for column in range(width):
                    tap = row * layer.y.dilation * steps[1] + column * layer.x.dilation * column_step
                    for channel in range(group * channels, (group + 1) * channels):
                        to[0] = <int32_t>(tap + (self.sources[channel] if self.sources else channel) * steps[2])
                        to += 1
        tap = 0
        while self.offsets + tap < to and self.offsets[tap] == tap:
            tap += 1
        layer.in_order = self.offsets + tap == to

    @property
    def kind(self):
        return KINDS[self.layer.kind]

    @property
    def outputs(self):
        return self.layer.outputs

    @property
    def tile(self):
        return self.layer.tile

    @property
    def block(self):
        return self.layer.block

    def pack(self, weights, scales, bint may_narrow, bint balances=False, bint streamed=False):
        """Weights [outputs, inputs / groups, height, width], each output's times its scale, as Packed.

        They are balanced only if that is asked for and enough of them can be paired. If they are `streamed` from
        memory for single rows, 28 bits are worth having.
        """
        weights = weights.reshape(self.layer.outputs, -1)
        cdef bint by_column = weights.flags.f_contiguous
        cdef const float[::1] source = np.ascontiguousarray(weights.T if by_column else weights, np.float32).reshape(-1)
        cdef list kept = []
        outputs, depth = weights.shape
        cdef cl_weights view = weights_of(np.arange(outputs) * (1 if by_column else depth),
                                          np.arange(depth) * (outputs if by_column else 1), kept)
        view.data, view.scales = &source[0], per_channel(scales, kept)
        cdef cl_layout layout = self.kernel.layout(&self.layer)
        cdef Storage storage = Storage(4 * layout.weight_floats)
        cdef Packing job = Packing(&self.layer, self.kernel, view, <float*>storage.buffer.data, 0, NULL)
        cdef cl_balance balance
        arrays = None
        if balances:
            factors, terms = np.zeros((2, outputs + CL_CHANNEL_SLACK), np.float32)
            gains, pairs = np.empty((layout.parts, depth), np.float32), np.zeros(layout.parts, np.int32)
            arrays = Balance(factors, terms, gains, pairs)
            balance = balance_of(arrays)
            job.balance = &balance
        with nogil:
            cpu.parallel(layout.parts, pack_part, &job)
        if balances:
            if pairs.mean() < LEAST_PAIRED_SHARE:
                return self.pack(weights, scales, may_narrow, False, streamed)
            arrays = arrays._replace(gains=common_gains(gains[pairs != 0]))
        packed = Packed(storage, "float32", not job.spoilt, arrays)
        if not may_narrow or layout.weight_floats < WORTH_NARROWING:
            return packed
        narrow = in_16_bits(packed)
        if narrow or not (streamed and HAS_FLOAT28):
            return narrow or packed
        return in_28_bits(packed) or self.pack(weights, scales, False, balances)

    def use(self, packed):
        """Zeros are skipped only if the weights are finite."""
        cdef Storage storage = packed.storage
        self.kept.append(packed)
        self.layer.weights, self.layer.narrow = <const float*>storage.buffer.data, WEIGHT_TYPES.index(packed.dtype)
        self.layer.skips_zeros = self.layer.skips_zeros and packed.finite
        if packed.float28:
            self.layer.float28 = format_of(packed.float28)
        if packed.balance:
            self.layer.balance = balance_of(packed.balance)

    def fall_back_on(self, Layer direct not None):
        """For winograd_rows: the same convolution as a direct layer, which has its weights."""
        self.kept.append(direct)
        self.layer.direct = direct.layer.weights


cdef class Chain(Kernel):
    """Chain(layers, bands, places): input [, residual] -> output, through layers that take `bands` slabs at a time.

    `places` gives, for the input, the output and the residual if any, the items before the first channel and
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
            link.layer, link.kernel = &layer.layer, layer.kernel
            self.link(&link.band, bands[at])
        for at, (start, pitch) in enumerate(places):
            self.link(&self.starts[at], start)
            self.link(&self.pitches[at], pitch)

    cdef int lay_out(self, Call* call) noexcept nogil:
        cdef cl_link* link
        cdef int at
        for at in range(self.count):
            link = &self.links[at]
            if link.layer.kind in (CL_DIRECT, CL_WINOGRAD, CL_WINOGRAD_ROWS, CL_INTEGER) and not link.layer.offsets:
                return out_of_memory(call, 4 * link.layer.inputs)
            link.layout = link.kernel.layout(link.layer)
        return OK

    cdef int run(self, Call* call) noexcept nogil:
        return self.lay_out(call) or self.run_layers(call)

    cdef int run_layers(self, Call* call) noexcept nogil:
        cdef cl_image images[3]
        cdef int64_t width
        cdef char* data
        cdef int at
        images[2] = cl_image(NULL, 0, 0, 0, 0)
        for at in range(self.images):
            array = &call.outputs[0] if at == 1 else &call.inputs[at // 2]
            data = <char*>array.data + self.starts[at] * array.itemsize
            width = self.links[self.count - 1].layer.x.steps if at else self.links[0].layer.x.size
            images[at] = cl_image(<float*>data, self.pitches[at], self.pitches[at] * width, 0, array.itemsize)
        if cpu.run_chain(self.links, self.count, images):
            return out_of_memory(call, 4 * self.links[0].layout.scratch_floats)
        return OK


include "layers/dynamic.pxi"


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
        self.packing = Packing(last.layer, last.kernel, weights_of(outputs, inputs, self.tables), NULL, 0, NULL)
        if home is not None:
            if home.derived_version != home.buffer.version:
                home.derived = None
            self.packed = Storage(4 * last.kernel.layout(last.layer).weight_floats)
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
        cdef int64_t part
        if self.lay_out(call):
            return FAILED
        cdef cl_layout layout = self.links[self.count - 1].layout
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
        return self.run_layers(call)


include "layers/matmul.pxi"
include "layers/correlation.pxi"
