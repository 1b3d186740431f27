"""A folder that `compat.install` puts on `sys.path`, which the processes of `multiprocessing` inherit."""
