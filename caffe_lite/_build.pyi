"""How the package was built. The build writes the module."""

BUILDER: str
BUILD_TYPE: str
INSTRUCTION_SETS: list[str]
SHARED_KERNELS: bool
SANITIZE: str
OMIT_FAMILIES: list[str]
GPU_ARCHITECTURES: dict[str, list[str]]  # those compiled ahead of time, by kind
