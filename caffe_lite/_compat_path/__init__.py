"""A folder that `compat.install` puts on `sys.path` and `PYTHONPATH`, where child processes and Detectron look."""
