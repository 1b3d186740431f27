"""Python functions as operators: `net.Python` and `core.CreatePythonOperator`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from caffe_lite._ext.blob import Blob
from caffe_lite.ops.schema.operator import Action
from caffe_lite.proto import caffe2_pb2
from caffe_lite.python.references import BlobNames, CreateOperator
from caffe_lite.python.workspaces.handles import Workspace
from caffe_lite.python.workspaces.tensor_handle import TensorCPU

# A function, or (make, args, kwargs), which gives one for each net that is created.
Function: TypeAlias = Callable[..., object] | tuple[Callable[..., Any], Sequence[Any], dict[str, Any]]


def _maker(f: Function, pass_workspace: bool) -> Callable[[Any], Action]:
    if not (callable(f) or (isinstance(f, tuple) and len(f) == 3 and callable(f[0]))):
        raise TypeError(f"a Python operator needs a function or (make, args, kwargs), not {type(f).__name__}")

    def make(scope: Any) -> Action:
        function = f[0](*f[1], **f[2]) if isinstance(f, tuple) else f
        workspace = [Workspace.around(scope)] if pass_workspace else []

        def call(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            function(list(map(TensorCPU, inputs)), list(map(TensorCPU, outputs)), *workspace)

        return call

    return make


def token_for(
    f: Any, grad_f: Function | None, python_func_type: Callable[[Any], Any] | None, pass_workspace: bool
) -> str:
    from caffe_lite.ops.stored.callbacks import Callbacks, register_callbacks

    name = getattr(f, "__name__", type(f).__name__)
    if python_func_type is not None:
        if grad_f is not None:
            raise AssertionError("give grad_f or python_func_type, not both")
        both = python_func_type(f)
        f, grad_f = both.forward, getattr(both, "backward", None)
    backward = None if grad_f is None else _maker(grad_f, pass_workspace)
    return register_callbacks(name, Callbacks(_maker(f, pass_workspace), backward))


def CreatePythonOperator(
    f: Function,
    inputs: BlobNames,
    outputs: BlobNames,
    grad_f: Function | None = None,
    pass_workspace: bool = False,
    python_func_type: Callable[[Any], Any] | None = None,
    *args: Any,
    **kwargs: Any,
) -> caffe2_pb2.OperatorDef:
    """An OperatorDef that calls `f`; see `Net.Python`."""
    token = token_for(f, grad_f, python_func_type, pass_workspace)
    return CreateOperator("Python", inputs, outputs, *args, token=token, **kwargs)
