import numpy as np
import pytest
from harness import Case, assert_same, f32, floats, run, run_all
from nets import Model

CASES = [
    Case("HardSwish", [floats(3, 37, low=-5, high=5)], lambda x: x * np.clip(x + 3, 0, 6) / 6),
    Case("HardSwish", [f32([np.nan, np.inf, -np.inf, -3, 3])], f32([np.nan, np.inf, 0, 0, 3]), unchecked="not finite"),
]
test_case = run_all(CASES)


def test_values_and_gradient_match_pytorch():
    torch = pytest.importorskip("torch")
    values, dy = floats(999, low=-5, high=5), floats(999)
    x = torch.tensor(values, requires_grad=True)
    y = torch.nn.functional.hardswish(x)
    y.backward(torch.tensor(dy))
    assert_same(run("HardSwish", [values])[0], y.detach().numpy(), 1e-6, np.abs(values) / 2)
    assert_same(run("HardSwishGradient", [values, dy])[0], x.grad.numpy(), 1e-6, np.abs(dy))


@pytest.mark.parametrize("spelt_out", [False, True])
@pytest.mark.parametrize(("kernel", "group"), [(1, 1), (3, 1), (3, 32), (5, 32)])
def test_it_fuses_into_a_convolution(kernel, group, spelt_out):
    m = Model()
    x = m.Scale(m.conv(m.input(1, 32, 14, 14), 32, 32, kernel, group), scale=5.0)
    y = m.Mul(x, m.HardSigmoid(x, alpha=1 / 6)) if spelt_out else m.HardSwish(x)
    assert [step for step in m.steps(y) if step != "Transpose"] == ["Convolution"]


def test_another_hard_sigmoid_is_not_taken_for_it():
    m = Model()
    x = m.input(2, 8)
    assert m.steps(m.Mul(x, m.HardSigmoid(x))) == ["HardSigmoid", "Mul"]


@pytest.mark.parametrize("rows", [1, 9])
def test_it_fuses_into_an_fc(rows):
    m = Model()
    assert m.steps(m.HardSwish(m.FC(m.input(rows, 50), m.weight(21, 50), m.weight(21)))) == ["FC"]
