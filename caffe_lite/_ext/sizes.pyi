from typing import Any

class SizeProgram:
    def __init__(
        self,
        sources: list[Any],
        results: list[int],
        instructions: list[tuple[str, int, int]],
        links: list[tuple[object, int, int]],
        outer: SizeProgram | None = None,
    ) -> None: ...
    def accepts(self, symbols: list[int]) -> bool: ...
    @property
    def symbols(self) -> list[int]: ...
