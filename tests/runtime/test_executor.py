import numpy as np
import pytest
from harness import assert_same, f32, floats, i32, i64

from caffe_lite import Blob, Tensor
from caffe_lite._ext.executor import Program, Step
from caffe_lite.ops.execution.binding import Binding, FixedBinder, OperatorBinder, OperatorLocation
from caffe_lite.ops.schema import registry
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.runtime.workspace import Workspace


class Counted(OperatorBinder):
    """One operator on blobs of its own; counts how often it is bound."""

    def __init__(self, kind, inputs, outputs=1):
        definition = make_operator(kind, "abc"[:inputs], "xyz"[:outputs])
        super().__init__(registry.create(definition), OperatorLocation(definition))
        self.binds, self.inputs, self.outputs = 0, [Blob() for _ in range(inputs)], [Blob() for _ in range(outputs)]
        self.program = Program([Step(self, self.inputs, self.outputs)])

    def bind(self, blobs):
        self.binds += 1
        return super().bind(blobs)

    def __call__(self, *arrays):
        for blob, array in zip(self.inputs, arrays):
            blob.get_mutable_tensor().copy_from(array)
        self.program.run()
        return self.outputs[0].get().numpy(writable=False)


def prepared(*operators, **arrays):
    workspace = Workspace()
    for name, array in arrays.items():
        workspace.feed(name, array)
    return workspace, workspace.make_net(caffe2_pb2.NetDef(name="net", op=[make_operator(*op) for op in operators]))


def sharing(workspace, name, source, shape, offset=0):
    tensor = workspace.create_blob(name).get_mutable_tensor(shape=shape)
    tensor.share_storage(workspace.get_blob(source).get().storage, np.float32, offset)


class TestBinding:
    def test_only_a_new_shape_or_dtype_binds_again(self):
        add = Counted("Add", 2)
        for array, binds in [(f32([1, 2]), 1), (f32([3, 4]), 1), (f32([[5, 6]]), 2), (i32([[7, 8]]), 3)]:
            assert_same(add(array, array), array * 2)
            assert add.binds == binds

    def test_a_new_tensor_of_the_same_shape_is_followed_without_binding(self):
        relu = Counted("Relu", 1)
        relu(f32([1]))
        relu.inputs[0].reset(Tensor.from_numpy(f32([2])))
        relu.outputs[0].reset("no tensor")
        assert (relu().tolist(), relu.binds) == ([2], 1)

    def test_a_value_that_went_into_the_binding_is_watched(self):
        reshape = Counted("Reshape", 2, 2)
        for shape, binds in [([2, 3], 1), ([2, 3], 1), ([3, 2], 2)]:
            assert (list(reshape(floats(6), i64(shape)).shape), reshape.binds) == (shape, binds)
        reshape.inputs[1].get().numpy()[:] = [1, 6]
        assert reshape().shape == (1, 6)

    @pytest.mark.parametrize(("first", "second"), [(np.zeros(99), np.ones(99)), (np.array([b"a"]), np.array([b"b"]))])
    def test_large_values_and_strings_are_watched_too(self, first, second):
        class Remembers(FixedBinder):
            def bind(self, blobs):
                value = blobs[0].get().numpy(writable=False).tolist()
                return Binding(lambda *_: seen.append(value), [], watched=[0])

        seen, tensor = [], Tensor()
        program = Program([Step(Remembers(None, None), [Blob(tensor)], [])])
        for array in (first, second):
            tensor.copy_from(array)
            program.run()
        view = tensor.numpy()
        program.run()
        view[:] = first
        program.run()
        assert seen == [array.tolist() for array in (first, second, second, first)]

    def test_a_size_that_has_changed_once_needs_no_more_binding(self):
        tile = Counted("LengthsTile", 2)
        for lengths in ([1, 2], [3, 0, 40], [], [5]):
            data = floats(len(lengths), 2)
            assert_same(tile(data, i32(lengths)), np.repeat(data, i32(lengths), 0))
        assert tile.binds == 2
        with pytest.raises(RuntimeError, match="must have shape"):
            tile(floats(2, 2), i32([1]))

    def test_a_blob_may_change_shape_within_a_net(self):
        workspace, net = prepared(("Concat", "xx", "xs", {"axis": 0}), ("Relu", "x", "y"), x=f32([1, -1]))
        net.run(3)
        assert workspace.fetch("y").tolist() == [1, 0] * 8


class TestAliasing:
    def test_an_output_keeps_its_memory_between_runs_and_when_it_shrinks(self):
        relu = Counted("Relu", 1)
        assert len({relu(floats(size)).ctypes.data for size in (9, 9, 4, 9)}) == 1

    def test_a_declared_in_place_use_allocates_nothing(self):
        workspace, net = prepared(("Relu", "x", "x"), x=f32([-1, 2]))
        tensor = workspace.get_blob("x").get()
        storage, version = tensor.storage, tensor.version
        net.run()
        assert (tensor.storage is storage, tensor.version > version, workspace.fetch("x").tolist()) == (
            True,
            True,
            [0, 2],
        )

    def test_any_operator_may_write_over_its_input(self):
        workspace, net = prepared(("Gather", "xi", "x"), x=f32([1, 2, 3]), i=i32([2, 0, 1]))
        net.run(2)
        assert workspace.fetch("x").tolist() == [2, 3, 1]

    def test_an_output_that_overlaps_an_input_moves(self):
        workspace, net = prepared(("Relu", "x", "y"), x=floats(99), whole=floats(100))
        sharing(workspace, "x", "whole", [99])
        sharing(workspace, "y", "whole", [99], offset=1)
        net.run()
        assert_same(workspace.fetch("y"), np.maximum(floats(100)[:99], 0))
        assert_same(workspace.fetch("whole"), floats(100))

    def test_two_outputs_on_one_storage_are_parted(self):
        workspace, net = prepared(("Split", "x", "ab", {"axis": 0}), x=f32([1, 2]), a=f32([0]))
        sharing(workspace, "b", "a", [1])
        net.run()
        assert [workspace.fetch(name).tolist() for name in "ab"] == [[1], [2]]

    def test_read_only_memory_is_never_written(self):
        array = np.frombuffer(f32([-1, 2]).tobytes(), np.float32)
        workspace, net = prepared(("Relu", "x", "x"), x=array)
        workspace.get_blob("x").reset(Tensor.from_numpy(array))
        net.run()
        assert (array.tolist(), workspace.fetch("x").tolist()) == ([-1, 2], [0, 2])

    def test_a_view_survives_its_output_s_growth(self):
        relu = Counted("Relu", 1)
        view = relu(f32([1, 2]))
        relu(floats(10**5))
        assert view.tolist() == [1, 2]


class TestFailures:
    def test_the_message_names_the_operator_its_place_the_blob_and_the_cause(self):
        _, net = prepared(("Relu", "x", "y"), ("Relu", "i", "z"), x=floats(2), i=i32([1]))
        with pytest.raises(RuntimeError) as caught:
            net.run()
        assert str(caught.value) == "Relu (operator 1 of net 'net', writing 'z'): 'i' (int32[1]) must be float32"

    def test_a_kernel_s_failure_names_the_blob_and_the_net_stays_usable(self):
        workspace, net = prepared(("Gather", "xi", "y"), ("Relu", "y", "z"), x=f32([1, 2]), i=i32([0]))
        for _ in range(2):
            workspace.feed("i", i32([7]))
            with pytest.raises(RuntimeError, match=r"^Gather \(operator 0 of net 'net', writing 'y'\): 'i': .*7"):
                net.run()
            workspace.feed("i", i32([1]))
            net.run()
            assert workspace.fetch("z").tolist() == [2]

    @pytest.mark.parametrize(
        ("content", "cause"),
        [(None, "has no value"), (b"text", "holds bytes, not a tensor"), (Tensor(1, "f4"), "has a shape but no data")],
    )
    def test_an_input_that_lost_its_data_after_binding(self, content, cause):
        workspace, net = prepared(("Relu", "x", "y"), x=floats(1))
        net.run()
        workspace.get_blob("x").reset(content)
        with pytest.raises(RuntimeError, match=f"^Relu .*: input 'x' {cause}"):
            net.run()

    def test_a_failed_allocation_is_a_memory_error(self):
        _, net = prepared(("ConstantFill", "", "y", {"shape": [2**58]}))
        with pytest.raises(MemoryError, match=r"^ConstantFill \(operator 0 of net 'net', writing 'y'\): .*allocate"):
            net.run()

    @pytest.mark.parametrize(
        ("operator", "cause"),
        [
            (("Rellu", "x", "y"), "no such operator; did you mean Relu"),
            (("Relu", "q", "y"), "input 'q' does not exist"),
            (("Relu", "xx", "y"), "takes 1 input"),
        ],
    )
    def test_a_bad_definition_fails_when_the_net_is_made(self, operator, cause):
        with pytest.raises(RuntimeError, match=f"operator 0 of net 'net'.*{cause}"):
            prepared(operator, x=floats(1))

    def test_a_program_cannot_run_inside_itself(self):
        binder = FixedBinder(Binding(lambda *_: program.run()), OperatorLocation(make_operator("Again", [], [])))
        program = Program([Step(binder, [], [])])
        with pytest.raises(RuntimeError, match="Again: the net is already running"):
            program.run()


def test_denormals_are_flushed_only_inside_a_program_that_asks():
    tiny, add = f32([1e-40]), Counted("Add", 2)
    assert add(tiny, tiny)[0] > 0
    add.program = Program(add.program.steps, flush_denormals=True)
    assert add()[0] == 0
    assert (tiny + tiny).view(np.int32)[0] > 0


@pytest.mark.parametrize("size", [2, 3000, 5000])
def test_each_step_runs_once_whether_or_not_it_keeps_the_gil(size):
    """Add is brief, and Transpose is not."""
    add = ("Add", ["x", "one"], ["x"])
    operators = [add] * 20 + [("Transpose", "x", "x")] + [add] * 3
    workspace, net = prepared(*operators, x=np.zeros(size, np.float32), one=f32([1]))
    for _ in range(3):
        net.run(4)
    assert set(workspace.fetch("x").tolist()) == {23 * 12}


@pytest.mark.parametrize("change", ["alias", "shape", "dtype", "read-only", "freed"])
def test_a_step_that_has_run_often_notices_a_change_to_its_output(change):
    x, workspace = np.arange(6, dtype=np.float32).reshape(2, 3), Workspace()
    workspace.feed("x", x)
    net = workspace.make_net(caffe2_pb2.NetDef(op=[make_operator("Transpose", "x", "y")]))
    net.run(3)
    y, kept = workspace.get_blob("y"), None
    if change == "alias":
        y.get().share_data(workspace.get_blob("x").get())
    elif change == "shape":
        y.get().reshape([6])
    elif change == "dtype":
        y.get().allocate(np.int32)
    elif change == "read-only":
        y.get().numpy()[...] = 0
        y.reset(Tensor.from_numpy(kept := y.get().numpy(writable=False)))
    else:
        y.get().free_memory()
    net.run()
    assert workspace.fetch("x").tolist() == x.tolist() and workspace.fetch("y").tolist() == x.T.tolist()
    assert kept is None or not kept.any()
