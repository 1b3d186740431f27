import sys
from concurrent.futures import ThreadPoolExecutor

import pytest


@pytest.fixture
def in_threads():
    """Calls a function of a thread's number on four threads, which take the GIL from each other wherever they can."""
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    with ThreadPoolExecutor(4) as pool:
        yield lambda work: list(pool.map(work, range(4)))
    sys.setswitchinterval(before)
