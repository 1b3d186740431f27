"""Caffe2's command-line flags."""

from __future__ import annotations

from collections.abc import Iterable

from caffe_lite._ext.cpu import set_num_threads
from caffe_lite._ext.tensor_impl import flags

_REFUSED = ("caffe2_operator_throw_if_fp_exceptions", "caffe2_operator_throw_if_fp_overflow_exceptions")

_given: list[str] = []


def boolean(text: str) -> bool:
    if text.lower() not in ("true", "1", "false", "0"):
        raise ValueError(text)
    return text.lower() in ("true", "1")


def GlobalInit(args: Iterable[str]) -> None:
    """Applies the flags for keep-on-shrink and for threads, at any time.

    It refuses to turn on those for floating-point exceptions, and ignores all others.
    """
    import argparse

    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--caffe2_keep_on_shrink", dest="keep", type=boolean, nargs="?", const=True)
    parser.add_argument("--caffe2_max_keep_on_shrink_memory", dest="slack", type=int)
    parser.add_argument("--caffe2_omp_num_threads", dest="omp", type=int, default=0)
    parser.add_argument("--caffe2_mkl_num_threads", dest="mkl", type=int, default=0)
    for flag in _REFUSED:
        parser.add_argument(f"--{flag}", type=boolean, nargs="?", const=True)
    args = list(args)
    _given.extend(args[1:])
    try:
        given, _ = parser.parse_known_args(args)
        for flag in filter(vars(given).get, _REFUSED):
            raise ValueError(f"--{flag} is not supported; find NaN and infinity with EnforceFinite or MinMaxObserver")
        if (threads := max(given.omp, given.mkl)) > 0:
            set_num_threads(threads)
        if given.slack is not None:
            flags.max_keep_on_shrink_memory = given.slack
        if given.keep is not None:
            flags.keep_on_shrink = given.keep
    except (argparse.ArgumentError, ValueError) as error:
        raise RuntimeError(f"GlobalInit: {error}") from None


def GetGlobalInitArgs() -> list[str]:
    """The flags of all calls of GlobalInit so far, without the program's name."""
    return list(_given)
