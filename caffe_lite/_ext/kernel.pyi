class Kernel:
    is_brief: bool

def record_splits(found: list[tuple[float, float]] | None) -> None: ...
