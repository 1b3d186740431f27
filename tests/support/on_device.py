"""Running one operator on a GPU, and holding it against the CPU."""

import numpy as np
from cards import net_on, workspace_on
from harness import assert_same, names, run_definition
from scales import scales_of, usual_size

from caffe_lite.proto.arguments import make_operator


def prepared_on(device, definition, arrays):
    workspace = workspace_on(device, **dict(zip(definition.input, arrays)))
    return workspace, workspace.make_net(net_on(device, definition))


def run_on(device, definition, arrays):
    workspace, net = prepared_on(device, definition, arrays)
    net.run()
    workspace.fetch(definition.input[0] if definition.input else definition.output[0])  # raises what a kernel refused
    return [workspace.fetch(name) for name in definition.output]


def assert_as_on_cpu(device, kind, arrays, outputs=1, /, *, tolerance=1e-5, **arguments):
    """Gives the CPU's outputs."""
    definition = make_operator(kind, names("in", len(arrays)), names("out", outputs), arguments)
    definition.device_option.random_seed = 1
    expected = run_definition(definition, arrays)
    scales = scales_of(lambda moved: run_definition(definition, moved), list(map(np.asarray, arrays)))
    for got, want, scale in zip(run_on(device, definition, arrays), expected, scales, strict=True):
        assert_same(got, want, tolerance, scale + usual_size(want))
    return expected
