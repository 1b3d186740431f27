import numpy as np
import pytest
from harness import Case, Refusal, assert_own_words, assert_same, floats, i32, i64, names, run_all

from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.runtime.predictor import Predictor
from caffe_lite.runtime.workspace import Workspace

A, B, C = floats(2, 3), floats(1, 3), floats(4, 3)
ABSENT = object()


class OnValues(Case):
    """A list among its inputs is a sequence. If its result is one, `expected` is a list."""

    def __init__(self, kind, values, expected, **arguments):
        super().__init__(kind, [], np.empty(0), **arguments)
        self.values, self.wanted = values, expected

    def setting(self):
        fed, before = {}, []
        for name, value in zip(names("in", len(self.values)), self.values):
            if isinstance(value, list):
                parts = dict(zip(names(f"{name}_", len(value)), value))
                fed.update(parts)
                before.append(make_operator("SequenceConstruct", list(parts), [name]))
            elif value is ABSENT:
                before.append(make_operator("Assign", [], [name]))
            else:
                fed[name] = value
        return fed, before, make_operator(self.kind, names("in", len(self.values)), ["out0"], self.arguments)

    def check(self, modes=(False, True)):
        fed, before, definition = self.setting()
        operators, outputs, wanted = [*before, definition], ["out0"], [self.wanted]
        if isinstance(self.wanted, list):
            outputs, wanted = [*names("item", len(self.wanted)), "length"], [*self.wanted, i64(len(self.wanted))]
            fed.update({f"at{at}": i64(at) for at in range(len(self.wanted))})
            operators += [make_operator("SequenceAt", ["out0", f"at{at}"], [y]) for at, y in enumerate(outputs[:-1])]
            operators.append(make_operator("SequenceLength", ["out0"], ["length"]))
        net = caffe2_pb2.NetDef(op=operators, external_input=fed, external_output=outputs)
        for optimize in modes:
            for got, want in zip(Predictor(b"", net, optimize=optimize).run(fed), wanted, strict=True):
                assert_same(got, want, 0)


class BadValues(Refusal):
    def check(self):
        for optimize in (False, True):
            with pytest.raises(RuntimeError, match=self.pattern) as caught:
                OnValues(self.kind, self.inputs, None, **self.arguments).check([optimize])
            assert_own_words(caught.value, self.kind)


CASES = [
    OnValues("SequenceConstruct", [A, B], [A, B]),
    OnValues("SequenceConstruct", [], []),
    BadValues("SequenceConstruct", [A, i32(1)], "float32 cannot take a tensor of int32"),
    OnValues("SequenceAt", [[A, B], i32(-1)], B),
    BadValues("SequenceAt", [[A, B], i64(2)], "position 2 is out of range for a sequence of 2"),
    BadValues("SequenceAt", [[A, B], i64([0, 1])], "one int32 or int64"),
    OnValues("SequenceInsert", [[A, B], C], [A, B, C]),
    OnValues("SequenceInsert", [[A, B], C, i64(-1)], [A, C, B]),
    OnValues("SequenceInsert", [[A], C, i64([1])], [A, C]),
    BadValues("SequenceInsert", [[A], C, i64(-2)], "out of range"),
    OnValues("SequenceErase", [[A, B, C]], [A, B]),
    OnValues("SequenceErase", [[A, B, C], i64(0)], [B, C]),
    BadValues("SequenceErase", [[]], "the sequence is empty"),
    OnValues("SequenceLength", [[A, B]], i64(2)),
    OnValues("SplitToSequence", [C, i64(3)], [C[:3], C[3:]]),
    OnValues("SplitToSequence", [C, i32([2, 0, 1])], [C[:, :2], C[:, :0], C[:, 2:]], axis=-1),
    OnValues("SplitToSequence", [A], [A[:1], A[1:]]),
    OnValues("SplitToSequence", [A[0]], list(A[0]), keepdims=False),
    OnValues("SplitToSequence", [A[:0]], []),
    BadValues("SplitToSequence", [C, i64([1, 1])], "add up to 4"),
    BadValues("SplitToSequence", [C, i64(0)], "must be positive"),
    OnValues("ConcatFromSequence", [[A, B, C]], np.concatenate([A, B, C]), axis=-2),
    OnValues("ConcatFromSequence", [[A, -A]], np.stack([A, -A], 2), axis=-1, new_axis=True),
    OnValues("ConcatFromSequence", [[]], np.zeros((0, 2), np.int32), empty_shape=[0, 2], dtype=2),
    BadValues("ConcatFromSequence", [[]], "the sequence is empty"),
    BadValues("ConcatFromSequence", [[A, B]], r"shapes \[2, 3\], \[1, 3\] cannot be joined", new_axis=True),
    BadValues("ConcatFromSequence", [[A]], "axis 3 is out of range", axis=3, new_axis=True),
    OnValues("Assign", [[A, B]], [A, B]),
    OnValues("Assign", [A], A),
    OnValues("OptionalHasElement", [[]], np.array(True)),
    OnValues("OptionalHasElement", [ABSENT], np.array(False)),
    OnValues("OptionalGetElement", [A], A),
    BadValues("OptionalGetElement", [ABSENT], "is absent"),
    Refusal("SplitToSequence", [np.zeros((2**50, 0), np.float32)], "tensors"),
    Refusal("SequenceLength", [A], "'in0' holds Tensor, not a sequence"),
]
test_case = run_all(CASES)


def test_a_sequence_keeps_its_values_whatever_is_appended_or_written_over():
    workspace = Workspace()
    workspace.feed("x", A)
    operators = [
        ("SequenceConstruct", ["x"], ["base"]),
        ("SequenceInsert", ["base", "x"], ["one"]),
        ("Negative", ["x"], ["x"]),
        ("SequenceInsert", ["base", "x"], ["other"]),
        *(("ConcatFromSequence", [name], [name]) for name in ("base", "one", "other")),
    ]
    workspace.run_net_once(caffe2_pb2.NetDef(op=[make_operator(*each) for each in operators]))
    for name, parts in {"base": [A], "one": [A, A], "other": [A, -A]}.items():
        assert_same(workspace.fetch(name), np.concatenate(parts), 0)
