import numpy as np
import pytest
from harness import BackwardRun, Case, Refusal, assert_same, floats, i32, i64, integers, run_all, strings

X = floats(3, 4, 5)
CASES = [
    *(
        Case("IndexSelect", [X, i64([2, 0, 2, 1, 2])], lambda x, i, axis=axis: x.take(i, axis), axis=axis)
        for axis in (0, 1, -1)
    ),
    Case("IndexSelect", [floats(2, 3, dtype=np.float64), i32([1, 1, 0])], lambda x, i: x[:, i], dim=1),
    Case("IndexSelect", [integers(4, 3, below=9, dtype=np.uint8), i32([3])], lambda x, i: x[i]),
    Case("IndexSelect", [strings([b"a", b"bc"]), i32([1, 1, 0])], lambda x, i: x[i]),
    Case("IndexSelect", [X, i32([])], X[:0]),
    Case("IndexSelect", [X[:0], i32([])], X[:0]),
    *(Refusal("IndexSelect", [X, i64([0, bad])], f"index {bad} is out of range") for bad in (3, -1, 2**62, -(2**63))),
    Refusal("IndexSelect", [X[:0], i32([0])], "every index is out of range"),
    Refusal("IndexSelect", [X, i32([[0]])], "1 dimension"),
    Refusal("IndexSelect", [X, floats(1)], "must be int32 or int64"),
    Refusal("IndexSelect", [X, i32([0])], "axis 3 is out of range", axis=3),
    Refusal("IndexSelect", [X, i32([0])], "axis is 0, but dim is 1", axis=0, dim=1),
]
test_case = run_all(CASES)


@pytest.mark.parametrize("dim", [0, 1, -1])
def test_values_and_gradient_match_pytorch(dim):
    torch = pytest.importorskip("torch")
    indices, x = integers(9, below=3), torch.tensor(X, requires_grad=True)
    ours = BackwardRun(Case("IndexSelect", [X, indices], None, dim=dim).definition(["y"]), [X, indices])
    y = torch.index_select(x, dim, torch.tensor(indices))
    y.backward(torch.tensor(ours.seeds[0]))
    assert_same(ours.workspace.fetch("y"), y.detach().numpy(), 0)
    assert_same(ours.input_gradients[0], x.grad.numpy())
