import gc
import inspect
import threading
import weakref

import numpy as np
import pytest
from harness import Scenario, all_cases, assert_same, f32, floats, i32

from caffe_lite import FunctionSchema, IValue, OperatorInstance, Tensor, functional
from caffe_lite.ops import BlobOperator
from caffe_lite.ops.schema import registry
from caffe_lite.python import core, workspace
from caffe_lite.python.functional import Functional


def test_every_operators_cases_pass_as_calls():
    called = set()
    for case in all_cases():
        on_values = not issubclass(registry.find(case.kind), BlobOperator) and not isinstance(case, Scenario)
        if on_values and case.kind not in called:
            function, expected = getattr(functional, case.kind), case.expected()
            arguments = {k: v for k, v in case.arguments.items() if k in {a.name for a in function.schema.arguments}}
            for _ in range(2):  # the second call takes the quick way
                results = function(*case.inputs, num_output=len(expected), **arguments)
                case.compare([got.numpy() for got in (results if isinstance(results, tuple) else [results])], expected)
            called.add(case.kind)
    assert len(called) > 380


def test_every_operator_has_a_signature_and_a_document():
    for name in registry.all_schemas():
        function = getattr(functional, name)
        assert "num_output" in inspect.signature(function).parameters
        assert function.__doc__.startswith(inspect.getdoc(registry.find(name)))
    assert str(inspect.signature(functional.HardSigmoid)).startswith("(X, /, *, alpha=0.2, beta=0.5, out=None")
    assert "Relu" in dir(functional)


def test_mistakes_get_a_suggestion():
    with pytest.raises(TypeError, match=r"LengthsSplit has no argument 'nsplit'; did you mean n_split\?"):
        functional.LengthsSplit(i32([5]), nsplit=3)
    with pytest.raises(AttributeError, match=r"no operator 'relu'; did you mean Relu\?"):
        _ = functional.relu
    with pytest.raises(RuntimeError, match=r"FC.*takes 3 inputs"):
        functional.FC(floats(2, 2))
    with pytest.raises(RuntimeError, match=r"Relu.*'X' holds str, not a tensor"):
        functional.Relu("text")


def test_calls_share_nothing():
    first = functional.Scale(f32([1, 2]), scale=2)
    others = [functional.Scale(f32([3, 4]), scale=2), functional.Scale(f32([[5]]), scale=2)]
    assert [each.numpy().tolist() for each in (first, *others)] == [[2, 4], [6, 8], [[10]]]
    assert [np.signbit(functional.Scale([1.0], scale=zero).numpy()[0]) for zero in (0.0, -0.0)] == [False, True]


def test_an_operator_s_state_does_not_last_from_call_to_call():
    for _ in range(2):
        _, totals = functional.AccumulateHistogram(f32([0.5]))
        assert totals.numpy().tolist() == [0, 1, 0]


def test_a_call_keeps_no_input_alive():
    for _ in range(2):
        x = floats(3)
        alive = weakref.ref(x)
        functional.Tanh(x)
        del x
        gc.collect()
        assert alive() is None


def test_changed_weights_are_seen():
    x, w, b = floats(8, 4), floats(3, 4), floats(3)
    for _ in range(3):
        w *= 2
        assert_same(functional.FC(x, w, b).numpy(), x @ w.T + b)


def test_inputs_of_any_layout_and_optional_outputs():
    x = floats(4, 6)
    assert_same(functional.Negative(x.T[::2]).numpy(), -x.T[::2])
    assert_same(functional.Negative(x.astype(">f4")).numpy(), -x)
    assert [part.shape for part in functional.Split(x, split=[1, 5], axis=1)] == [(4, 1), (4, 5)]
    assert functional.Concat(x, x, axis=0).shape == (8, 6)
    assert functional.Concat(x, x, axis=0, num_output=2)[1].numpy().tolist() == [4, 4]


def test_a_seed_repeats_and_no_seed_does_not():
    seeded, free = (
        [functional.GaussianFill(shape=[4], **seed).numpy().tolist() for _ in range(2)]
        for seed in ({"random_seed": 7}, {})
    )
    assert seeded[0] == seeded[1]
    assert free[0] != free[1]


def test_threads_may_call_at_once():
    wrong = []

    def work(size):
        x = floats(size)
        wrong.extend(size for _ in range(200) if not np.array_equal(functional.Abs(x), abs(x)))

    threads = [threading.Thread(target=work, args=[size]) for size in (1, 5, 50000, 7)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert wrong == []


def tensor_of(array):
    return Tensor.from_numpy(array).clone()


class TestOut:
    def test_one_that_fits_is_written_in_place(self):
        out = tensor_of(f32([0, 0]))
        address = out.data_ptr
        assert functional.Negative([1.0, 2.0], out=out) is out
        assert (out.data_ptr, out.numpy().tolist()) == (address, [-1, -2])

    def test_one_of_another_shape_is_resized(self):
        for out in (tensor_of(f32([0])), tensor_of(floats(9, 9)), Tensor()):
            assert functional.Negative([[1.0, 2.0]], out=out) is out
            assert out.numpy().tolist() == [[-1, -2]]

    def test_one_of_another_dtype_is_replaced(self):
        out = tensor_of(i32([7, 8]))
        result = functional.Negative([1.0, 2.0], out=out)
        assert (result.numpy().tolist(), out.numpy().tolist()) == ([-1, -2], [7, 8])

    def test_an_array_is_written_or_left_alone(self):
        fits, longer = f32([0, 0]), f32([5, 5, 5])
        assert functional.Negative([1.0, 2.0], out=fits).data_ptr == fits.ctypes.data
        assert functional.Negative([1.0, 2.0], out=longer).numpy().tolist() == fits.tolist() == [-1, -2]
        assert longer.tolist() == [5, 5, 5]

    def test_it_may_be_an_input(self):
        x = f32([[1, 2], [3, 4]])
        functional.Transpose(x, out=x)
        functional.Negative(x, out=x)
        assert x.tolist() == [[-1, -3], [-2, -4]]

    def test_an_output_sized_by_data_and_several_outputs(self):
        out = f32([0, 0, 0])
        functional.LengthsTile([1.0, 2.0], i32([2, 1]), out=out)
        assert out.tolist() == [1, 1, 2]
        places = np.zeros(1, np.int64)
        values, _ = functional.TopK([3.0, 9.0, 4.0], k=1, out=[None, places])
        assert (values.numpy().tolist(), places.tolist()) == ([9], [1])

    def test_what_cannot_be_written_is_refused(self):
        frozen = f32([0])
        frozen.flags.writeable = False
        for out, pattern in (
            (frozen, "read-only"),
            (floats(4)[::2], "not a contiguous"),
            ([[0.0]], "not a contiguous"),
        ):
            with pytest.raises(ValueError, match=pattern):
                functional.Negative([1.0], out=out)


def test_an_operator_is_made_from_a_definition_or_from_values():
    workspace.ResetWorkspace()
    workspace.FeedBlob("lengths", i32([5, 2]))
    defined = OperatorInstance(
        core.CreateOperator("LengthsSplit", "lengths", "y", n_split=3), workspace.C.Workspace.current
    )
    schema = FunctionSchema("LengthsSplit")
    values = [IValue(i32([5, 2])), *(IValue(3 if each in schema.arguments else None) for each in schema.parameters[1:])]
    for operator in (defined, OperatorInstance.from_values(schema, values)):
        (result,) = operator.run()
        assert result.to_tensor().numpy().tolist() == [2, 2, 1, 1, 1, 0]
    assert workspace.FetchBlob("y").tolist() == [2, 2, 1, 1, 1, 0]


def test_values_hold_lists_of_tensors_and_blobs():
    out = tensor_of(f32([0]))
    OperatorInstance.from_values(FunctionSchema("Sum"), [IValue([f32([1]), f32([2]), f32([4])])], [IValue(out)]).run()
    assert out.numpy() == 7
    (counter,) = OperatorInstance.from_values(FunctionSchema("CreateCounter"), [IValue(5)]).run()
    assert [functional.CountUp(counter).numpy() for _ in range(2)] == [5, 6]
    with pytest.raises(TypeError, match="has 1 parameters, but 2 values"):
        OperatorInstance.from_values(FunctionSchema("Relu"), [f32([1]), 2])


def test_caffe2s_form_gives_named_arrays():
    joined = Functional.Concat(f32([[1]]), f32([[2]]), axis=0, unknown=1)
    assert isinstance(joined[0], np.ndarray)
    assert joined["output_0"].tolist() == [[1], [2]]
    assert joined.output_1.tolist() == [1, 1]
    assert len(Functional.Split(floats(4), axis=0, num_output=2)) == 2
