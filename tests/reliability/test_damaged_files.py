"""A slice of scripts/fuzz_files.py."""

import pytest
from readers import NEEDS, READERS, accepts


@pytest.mark.parametrize("name", sorted(READERS.keys() - {"onnx_node_tests"}))
def test_a_damaged_file_is_read_or_refused(name, tmp_path, flags):
    pytest.importorskip(NEEDS.get(name, "numpy"))
    flags.memory_limit = flags.memory_in_use + (64 << 20)
    reader = READERS[name](tmp_path)
    for path in reader.files:
        reader.read(path)
    count = 30 if name in ("commands", "labels") else 100
    assert sum(accepts(reader, seed) for seed in range(count)) < count
