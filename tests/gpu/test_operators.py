"""Every case under tests/ops, on the GPU, for each operator that has a binding."""

import warnings
from collections import defaultdict
from functools import cache

import numpy as np
import pytest
from harness import (
    Case,
    GradientCase,
    Refusal,
    Scenario,
    assert_alike,
    assert_own_words,
    assert_same,
    names,
    run_definition,
    written_entries,
)
from on_device import prepared_on, run_on
from scales import usual_size

from caffe_lite import gpu
from caffe_lite.ops.execution import gpu_launches
from caffe_lite.ops.execution.binding import ANY_INPUT
from caffe_lite.ops.execution.devices import option_for
from caffe_lite.ops.schema import registry
from caffe_lite.proto.arguments import make_operator

# The forms that may run on the CPU. Any other fallback is an error.
DECLINED = (
    r"\w+ has no GPU kernel for (strings|more than \d (spatial )?dimensions)",
    r"(MatMul|BatchMatMul|Mish|MishGradient|SumRelu|(Reduce|Sum)\w+Gradient) has no GPU kernel for (float64|int)",
    r"Reduce(Front|Back)\w+ has no GPU kernel for lengths",
    r"(Layer|RMS)Norm(Gradient)? has no GPU kernel for float64",
)


# Spoiling one of their outputs would spoil an input, or another output.
SHARING = ("Alias", "AliasWithName", "UnsafeCoalesce")


@cache
def entries_by_kind():
    """With every operator of the cases' backward passes."""
    found = defaultdict(list)
    for entry in written_entries():
        backward = entry.backward() if isinstance(entry, Case) else None
        for step in (entry, *(backward.cases if backward else ())):
            found[step.kind].append(step)
    return found


def assert_fits(case, got, want, scale):
    """A gradient case expects what the CPU gave, which is only rounding error where the true gradient is zero."""
    if isinstance(case, GradientCase) and want.dtype.kind == "f" and not got.any():
        want = np.where(abs(want) < case.tolerance, 0, want).astype(want.dtype)
    assert_same(got, want, case.tolerance, np.maximum(scale + case.terms, usual_size(want)))


def check_case(device, case):
    expected = case.expected()
    definition = case.definition(names("out", len(expected)))
    workspace, net = prepared_on(device, definition, case.inputs)
    for _ in range(2):  # the second run, over spoilt outputs, shows any item that is left unwritten
        net.run()
        for name, want, scale in zip(definition.output, expected, case.scales):
            assert_fits(case, got := workspace.fetch(name), want, scale)
            if got.dtype != object and case.kind not in SHARING:
                workspace.feed(name, np.full_like(got, 77), option_for(device))
        for name, array in zip(definition.input, case.inputs):
            assert_same(workspace.fetch(name), array, 0)

    schema = registry.find(case.kind)
    for output, source in {(0, 0), *schema.in_place.items(), *schema.updates.items()}:
        if output < len(expected) and source < len(case.inputs) and case.inputs:
            outputs = list(definition.output)
            outputs[output] = definition.input[-1 if source == ANY_INPUT else source]
            for got, want, scale in zip(run_on(device, case.definition(outputs), case.inputs), expected, case.scales):
                assert_fits(case, got, want, scale)

    rows = case.inputs[0].shape[:1] if case.inputs else ()
    check_like_cpu(device, definition, [a[:0] if rows and a.shape[:1] == rows else a for a in case.inputs])


def check_like_cpu(device, definition, arrays):
    """The same result, or an error on both."""
    definition.device_option.random_seed = 1
    try:
        expected = run_definition(definition, arrays)
    except RuntimeError:
        with pytest.raises(RuntimeError) as caught:
            run_on(device, definition, arrays)
        assert_own_words(caught.value, definition.type)
    else:
        for got, want in zip(run_on(device, definition, arrays), expected, strict=True):
            assert_alike(got, want)


def check_refusal(device, refusal):
    kind, inputs = refusal.kind, refusal.inputs
    with pytest.raises((RuntimeError, MemoryError), match=refusal.pattern) as caught:
        definition = make_operator(kind, names("in", len(inputs)), names("out", refusal.outputs), refusal.arguments)
        run_on(device, definition, inputs)
    assert_own_words(caught.value, kind)


@pytest.mark.parametrize("kind", gpu_launches.bound_names())
def test_operator(device, kind):
    """An operator under several names may have its cases under only one."""
    schema = registry.find(kind)
    assert any(entries_by_kind()[name] for name, other in registry.all_schemas().items() if other is schema)
    for pattern in DECLINED:
        warnings.filterwarnings("ignore", pattern, gpu.FallbackWarning)
    for entry in entries_by_kind()[kind]:
        if isinstance(entry, Refusal):
            check_refusal(device, entry)
        elif isinstance(entry, Scenario):
            check_like_cpu(device, entry.definition(entry.outputs), entry.inputs)
        else:
            check_case(device, entry)
