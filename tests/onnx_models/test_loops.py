"""Recurrent layers, loops, sequences and optionals, against ONNX Runtime."""

import numpy as np
import pytest
from harness import assert_alike, f32, floats, i32, i64
from onnx_tools import in_onnx_runtime, parse, saved

import caffe_lite
from caffe_lite.onnx import UnsupportedError

CONSTANTS = {"yes": np.array(True), "zero": i64(0), "one": i64(1), "first": i64([0]), "half": f32(0.5)}


def agree(graph, tmp_path, *feeds, opset=18, **weights):
    """Gives the compiled model."""
    model = parse(graph, opset, **{name: value for name, value in CONSTANTS.items() if name in graph}, **weights)
    path = saved(model, tmp_path)
    for loaded in (caffe_lite.load(path, optimize=False), compiled := caffe_lite.load(path)):
        for each in feeds:
            for got, want in zip(loaded.run(each), in_onnx_runtime(model, each), strict=True):
                assert_alike(got, want, 2e-5)
    return compiled


ACTIVATIONS = {
    "RNN": 'activations = ["LeakyRelu", "ScaledTanh"], activation_alpha = [0.1, 0.9], activation_beta = [0.7]',
    "GRU": 'activations = ["HardSigmoid", "Elu", "HardSigmoid", "softsign"], activation_alpha = [0.3, 0.6]',
    "LSTM": 'activations = ["HardSigmoid", "Relu", "Affine", "Sigmoid", "Softplus", "Tanh"],'
    " activation_alpha = [0.3, 0.6], activation_beta = [0.4, 0.1]",
}
VARIANTS = {"RNN": "clip = 0.6", "GRU": "linear_before_reset = 1, clip = 1.5", "LSTM": "input_forget = 1, clip = 1.5"}


@pytest.mark.parametrize("options", [None, ACTIVATIONS, VARIANTS], ids=["usual", "activations", "variant"])
@pytest.mark.parametrize(("kind", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_recurrent_layers_of_any_length_and_batch_compile_once(kind, gates, options, tmp_path):
    settings = 'hidden_size = 5, direction = "bidirectional"' + (f", {options[kind]}" if options else "")
    more = ", start, p" if kind == "LSTM" else ""
    graph = f"""(float[T, N, 3] x, int32[N] lengths, float[2, N, 5] start) => (float[T, 2, N, 5] y, float[2, N, 5] h) {{
        y, h = {kind}<{settings}>(x, w, r, b, lengths, start{more}) }}"""
    weights = {"w": floats(2, 5 * gates, 3), "r": floats(2, 5 * gates, 5) / 3, "b": floats(2, 10 * gates)}
    feeds = [
        {"x": floats(max(lengths), len(lengths), 3), "lengths": i32(lengths), "start": floats(2, len(lengths), 5)}
        for lengths in ([4, 1, 3], [2, 0], [9, 9, 5, 2, 7])
    ]
    model = agree(graph, tmp_path, *feeds, p=floats(2, 15), **weights)
    (stage,) = model.stages()
    model.run(feeds[0])
    assert model.stages() == [stage]


def test_recurrent_weights_may_be_fed(tmp_path):
    graph = """(float[T, N, 3] x, float[1, 20, 3] w, float[1, 20, 5] r) => (float[1, N, 5] c) {
        y, h, c = LSTM<hidden_size = 5>(x, w, r) }"""
    feeds = [{"x": floats(3, 2, 3), "w": floats(1, 20, 3, seed=n), "r": floats(1, 20, 5, seed=n)} for n in range(4)]
    agree(graph, tmp_path, *feeds)


def test_a_loop_ends_by_its_count_or_its_condition_and_sees_outer_values(tmp_path):
    graph = """(float[2, 3] x, int64 count, bool begin, float limit) => (float[2, 3] y, float[?, 2, 3] all) {
        y, all = Loop<body = turn (int64 at, bool going, float[2, 3] h)
                               => (bool still, float[2, 3] next, float[2, 3] old) {
            mixed = MatMul(h, w)  number = Cast<to = 1>(at)  shifted = Add(mixed, number)  next = Add(shifted, x)
            still = Less(number, limit)  old = Identity(h) }>(count, begin, x) }"""
    settings = [(5, True, 9), (5, True, 2), (0, True, 9), (-1, True, 9), (5, False, 9), (1, True, 9)]
    feeds = [{"x": floats(2, 3), "count": i64(n), "begin": np.array(go), "limit": f32(end)} for n, go, end in settings]
    agree(graph, tmp_path, *feeds, w=floats(3, 3))


def test_a_count_and_a_condition_may_be_vectors_of_one_item(tmp_path):
    graph = """(float[N] x, int64[1] count, bool[1] begin) => (float[N] y) {
        y = Loop<body = turn (int64[1] at, bool[1] going, float[N] h) => (bool[1] still, float[N] next) {
            item = Gather(x, at)  next = Add(h, item)  still = Less(at, one) }>(count, begin, x) }"""
    agree(graph, tmp_path, *({"x": floats(4), "count": i64([n]), "begin": np.array([True])} for n in (1, 3)))


def test_carried_values_change_shape_and_swap_places(tmp_path):
    graph = """(float[1, 3] x, int64 count) => (float[?, 3] a, float[?, 3] b, float[3, 3] c) {
        a, b, c = Loop<body = turn (int64 at, bool going, float[?, 3] p, float[?, 3] q, float[3, 3] m)
                                 => (bool still, float[?, 3] p2, float[?, 3] q2, float[3, 3] m2) {
            still = Identity(going)  m2 = Identity(m)  q2 = Identity(p)
            row = MatMul(q, m)  p2 = Concat<axis = 0>(row, x) }>(count, "", x, x, w) }"""
    agree(graph, tmp_path, *({"x": floats(1, 3), "count": i64(n)} for n in (0, 1, 2, 7)), w=floats(3, 3))


def test_nested_loops_with_a_branch_and_slices_by_the_turn(tmp_path):
    graph = """(float[T] x) => (float[T] y) { count = Size(x)
        y = Loop<body = outer (int64 i, bool go) => (bool go2, float total) { go2 = Identity(go)
            start = ReduceSum<keepdims = 0>(x)
            total = Loop<body = inner (int64 j, bool on, float sum) => (bool on2, float sum2) { on2 = Identity(on)
                end = Add(j, one)  ends = Unsqueeze(end, first)  part = Slice(x, first, ends)
                top = ReduceMax<keepdims = 0>(part)  high = Greater(top, half)
                sum2 = If<then_branch = t () => (float a) { a = Add(sum, top) },
                          else_branch = e () => (float b) { b = Mul(sum, half) }>(high) }>(i, yes, start)
        }>(count, yes) }"""
    agree(graph, tmp_path, *({"x": floats(n)} for n in (6, 1, 9)))


@pytest.mark.parametrize(
    "settings",
    [
        "",
        ", scan_input_axes = [1, -1], scan_input_directions = [1, 0],"
        " scan_output_axes = [-1], scan_output_directions = [1]",
    ],
)
def test_a_scan_of_any_length(settings, tmp_path):
    graph = f"""(float[?, ?] x, float[?, ?] z, float[?] start) => (float[?] last, float[?, ?] all) {{
        last, all = Scan<num_scan_inputs = 2{settings}, body = turn (float[?] h, float[?] p, float[?] q)
            => (float[?] next, float[?] out) {{ m = Mul(h, p)  next = Add(m, q)  out = Neg(next) }}>(start, x, z) }}"""
    shapes = [(3, n) if settings else (n, 3) for n in (4, 1, 2500)]
    feeds = [{"x": floats(*shape), "z": floats(*shape, seed=1), "start": floats(3)} for shape in shapes]
    model = agree(graph, tmp_path, *feeds)
    with pytest.raises(RuntimeError, match="Gather"):
        model.run({**feeds[0], "z": feeds[2]["z"]})


def test_a_list_that_a_loop_fills_and_reads(tmp_path):
    graph = """(float[T, 3] x) => (float[T, 3] y, int64 length, float[?] joined) {
        rows = SplitToSequence<keepdims = 0>(x, one)  count = SequenceLength(rows)  none = SequenceEmpty()
        sums = Loop<body = turn (int64 at, bool going, seq(float) before) => (bool still, seq(float) after) {
            still = Identity(going)  row = SequenceAt(rows, at)  later = Greater(at, zero)
            sum = If<then_branch = t () => (float[3] a) {
                         back = Sub(at, one)  p = SequenceAt(before, back)  a = Add(p, row) },
                     else_branch = e () => (float[3] b) { b = Identity(row) }>(later)
            after = SequenceInsert(before, sum) }>(count, yes, none)
        stacked = ConcatFromSequence<axis = 0, new_axis = 1>(sums)  y = Softmax(stacked)
        rest = SequenceErase(sums, zero)  length = SequenceLength(rest)
        halves = SequenceMap<body = each (float[3] u, float k) => (float[3] v) { v = Mul(u, k) }>(sums, half)
        joined = ConcatFromSequence<axis = -1>(halves) }"""
    agree(graph, tmp_path, *({"x": floats(n, 3)} for n in (4, 1, 6)))


def test_a_sequence_of_known_tensors_stays_in_one_graph(tmp_path):
    graph = """(float[N, 5] x) => (float[N, ?] y, float[N, 2] z) {
        parts = SplitToSequence<axis = 1>(x, two)  z = SequenceAt(parts, one)
        fewer = SequenceErase(parts, zero)  more = SequenceInsert(fewer, x, one)
        y = ConcatFromSequence<axis = 1>(more) }"""
    assert len(agree(graph, tmp_path, {"x": floats(3, 5)}, {"x": floats(1, 5)}, two=i64(2)).stages()) == 1


def test_an_optional_that_a_branch_gives(tmp_path):
    graph = """(float[N] x, bool flag) => (float[N] y) {
        maybe = If<then_branch = t () => (optional(float[N]) a) { a = Optional(x) },
                   else_branch = e () => (optional(float[N]) b) { b = Optional<type: type_proto = float[N]>() }>(flag)
        there = OptionalHasElement(maybe)
        y = If<then_branch = t2 () => (float[N] c) { got = OptionalGetElement(maybe)  c = Neg(got) },
               else_branch = e2 () => (float[N] d) { d = Abs(x) }>(there) }"""
    agree(graph, tmp_path, *({"x": floats(5), "flag": np.array(flag)} for flag in (True, False, True)))


BODY = "body = g (int64 i, bool c, float[2] s) => (bool c2, float[2] s2) { c2 = Identity(c) s2 = %s }"


@pytest.mark.parametrize(
    ("node", "words"),
    [
        (f"Loop<{BODY % 'Cast<to = 7>(s)'}>(one, yes, v)", "Loop: a value has different dtypes"),
        (f"Loop<{BODY % 'Neg(s)'}>(one, yes, v, v)", "Loop: its body must take 4 inputs"),
        (f"Loop<{BODY % 'Neg(s)'}>(v, yes, v)", "Loop: its trip count must be a tensor of int64"),
        (f"Loop<{BODY % 'own.Odd(s)'}>(one, yes, v)", "own.Odd: unsupported operator"),
        ("Loop(one, yes, v)", "Loop: it lacks the attribute 'body'"),
        ("RNN<hidden_size = 3>(x, x, x)", "RNN: its W doesn't suit a hidden size of 3"),
        ('RNN<hidden_size = 2, activations = ["ScaledTanh"]>(x, x, x)', "needs an alpha and a beta"),
    ],
)
def test_what_makes_no_sense_is_refused(node, words, tmp_path):
    model = parse(f"(float[1, 2, 2] x, float[2] v) => (float[] y) {{ y = {node} }}", **CONSTANTS)
    with pytest.raises(UnsupportedError, match=words):
        caffe_lite.load(saved(model, tmp_path))


def test_turns_never_write_over_a_tensor_that_is_still_held(tmp_path):
    """The loop carries values that lag behind, swap places and are collected, and its input stays as it was."""
    graph = """(int64 count, float[N] x) => (float[N] a, float[N] b, float[N] c, float[T, N] all) {
        a, b, c, all = Loop<body = turn (int64 t, bool go, float[N] p, float[N] q, float[N] r)
            => (bool more, float[N] sum, float[N] old, float[N] older, float[N] each) {
                more = Identity(go)
                sum = Add(p, r)
                old = Identity(p)
                older = Identity(q)
                each = Identity(sum)
            }>(count, yes, x, x, x)
    }"""
    x = floats(5)
    agree(graph, tmp_path, *({"count": i64(count), "x": x} for count in (1, 2, 3, 12, 12)))
    np.testing.assert_array_equal(x, floats(5))


@pytest.mark.parametrize("width", [3, 1000, 1100])
def test_a_long_scan_collects_its_state_and_another_value(width, tmp_path):
    graph = """(float[N] x, float[T, N] rows) => (float[N] y, float[T, N] states, float[N, T] others) {
        y, states, others = Scan<num_scan_inputs = 1, scan_output_axes = [0, 1],
                body = turn (float[N] h, float[N] row) => (float[N] next, float[N] same, float[N] other) {
            next = Add(h, row)  same = Identity(next)  other = Neg(h) }>(x, rows) }"""
    agree(graph, tmp_path, *({"x": floats(width), "rows": floats(turns, width)} for turns in (90, 1, 2, 7)))


def test_a_list_of_unlike_tensors_that_a_loop_fills_is_read_afterwards(tmp_path):
    graph = """(float[T, 4] x, int64 count) => (int64[1, ?] last, int64[1, ?] all) {
        none = SequenceEmpty<dtype = 7>()
        found = Loop<body = turn (int64 at, bool going, seq(int64[1, ?]) old) => (bool still, seq(int64[1, ?]) new) {
            row = Gather(x, at)  large = Greater(row, half)  places = NonZero(large)
            new = SequenceInsert(old, places)  still = Identity(going) }>(count, yes, none)
        place = Sub(count, one)  last = SequenceAt(found, place)  all = ConcatFromSequence<axis = 1>(found) }"""
    agree(graph, tmp_path, *({"x": floats(40, 4), "count": i64(count)} for count in (40, 3)))


@pytest.mark.parametrize("keepdims", [0, 1])
def test_the_rows_of_a_split_are_joined_read_and_added_to(keepdims, tmp_path):
    dims = ", ".join("?" * (2 + keepdims))
    graph = f"""(float[T, 2, 3] x) => (float[{dims}] y, float[{dims}] z) {{
        rows = SplitToSequence<keepdims = {keepdims}>(x)  y = ConcatFromSequence<axis = 1>(rows)
        row = SequenceAt(rows, zero)  longer = SequenceInsert(rows, row)  z = ConcatFromSequence<axis = 0>(longer) }}"""
    agree(graph, tmp_path, *({"x": floats(turns, 2, 3)} for turns in (5, 1)))
