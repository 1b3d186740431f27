"""What using a GPU may raise or warn of."""


class GpuError(RuntimeError):
    """A GPU that cannot be used, or a failure of its driver or its compiler."""


class FallbackWarning(RuntimeWarning):
    """An operator has no GPU kernel, and runs on the CPU with copies. Each is reported once in a process."""
