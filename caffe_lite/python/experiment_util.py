"""A training run's log: a CSV file of its speed and of any values, which other loggers may also receive."""

from __future__ import annotations

import csv
import io
import logging
import platform
import time
from collections.abc import Iterable, Mapping
from typing import Any

_log = logging.getLogger("experiment_logger")


class ExternalLogger:
    """Subclass it to send a run's figures elsewhere."""

    def set_runtime_args(self, runtime_args: dict[str, Any]) -> None:
        """Gets the run's settings once, with `experiment_id` and `hostname`."""
        raise NotImplementedError

    def log(self, log_dict: dict[str, Any]) -> None:
        """Gets each row."""
        raise NotImplementedError


class ModelTrainerLog:
    """Writes `<expname>_<date>_<time>.log`: the settings as a comment, a header, and a row for each `log`."""

    def __init__(
        self, expname: str, runtime_args: Any, external_loggers: Iterable[ExternalLogger] | None = None
    ) -> None:
        """`runtime_args` is a dict, or an object such as argparse's."""
        self.experiment_id = f"{expname}_{time.strftime('%Y%m%d_%H%M%S')}"
        self.filename = f"{self.experiment_id}.log"
        self.external_loggers = list(external_loggers or ())
        self.headers: list[str] | None = None
        self.start_time = self.last_time = time.time()
        self.last_input_count = 0
        self.logstr(f"# {runtime_args}")
        for logger in self.external_loggers:
            settings = runtime_args if isinstance(runtime_args, Mapping) else vars(runtime_args)
            logger.set_runtime_args({**settings, "experiment_id": self.experiment_id, "hostname": platform.node()})

    def logstr(self, str: str) -> None:
        with open(self.filename, "a", encoding="utf-8") as file:
            print(str, file=file)
        _log.info("%s", str)

    def log(self, input_count: int, batch_count: int, additional_values: Mapping[str, Any]) -> None:
        """The counts are those since the start. Other names than in the last row bring a new header."""
        now = time.time()
        seconds, inputs = now - self.last_time, input_count - self.last_input_count
        self.last_time, self.last_input_count = now, input_count
        row = {
            "time_spent": seconds,
            "cumulative_time_spent": now - self.start_time,
            "input_count": inputs,
            "cumulative_input_count": input_count,
            "cumulative_batch_count": batch_count,
            "inputs_per_sec": inputs / seconds if seconds > 0 else 0.0,
            **{name: additional_values[name] for name in sorted(additional_values)},
        }
        if self.headers != list(row):
            self.headers = list(row)
            self.logstr(_csv_line(row))
        self.logstr(_csv_line(row.values()))
        for logger in self.external_loggers:
            try:
                logger.log(row)
            except Exception:  # a lost row is not worth the run
                _log.exception("%r failed to log a row", logger)


def _csv_line(values: Iterable[object]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(map(str, values))
    return line.getvalue().removesuffix("\r\n")
