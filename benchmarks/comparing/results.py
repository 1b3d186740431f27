"""The times of compare.py, as a table and as a chart."""

from __future__ import annotations

import math
import statistics
from dataclasses import dataclass
from pathlib import Path

from comparing.engines import OURS

INK, FAINT, ACCENT, PEER = "#1f2328", "#59636e", "#0969da", "#b6bfc9"


@dataclass
class Race:
    label: str
    times: dict[str, list[float]]  # milliseconds in each turn, by engine

    @property
    def medians(self) -> dict[str, float]:
        return {engine: statistics.median(turns) for engine, turns in self.times.items()}

    @property
    def lead(self) -> float | None:
        """The fastest peer's time over ours. Ratios within a turn share whatever slowed the machine just then."""
        peers = sorted(self.times.keys() - {OURS}, key=self.medians.get)
        return statistics.median(a / b for a, b in zip(self.times[peers[0]], self.times[OURS])) if peers else None


def figure(milliseconds: float) -> str:
    return f"{milliseconds:.3g}" if milliseconds < 100 else f"{milliseconds:,.0f}"


def print_table(races: list[Race]) -> None:
    """In Markdown."""
    engines = list(dict.fromkeys(engine for race in races for engine in race.times))
    rows = [["Milliseconds", *engines, "Lead"]]
    for race in races:
        cells = [figure(race.medians[engine]) if engine in race.times else "" for engine in engines]
        rows.append([race.label, *cells, f"{race.lead:.2f}" if race.lead else ""])
    widths = [max(map(len, column)) for column in zip(*rows)]
    for row in [rows[0], ["-" * width for width in widths], *rows[1:]]:
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths)) + " |")


def draw(races: list[Race], path: Path, conditions: str) -> None:
    """A panel for each model, each on its own scale from zero."""
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"text.parse_math": False, "svg.hashsalt": OURS, "font.size": 10, "text.color": INK})
    engines = list(dict.fromkeys(engine for race in races for engine in race.times))
    columns = min(len(races), 4)
    rows = math.ceil(len(races) / columns)
    size = max(1.3 + 2.3 * columns, 7), 0.75 + rows * (0.75 + 0.24 * len(engines))
    chart = Figure(size, layout="constrained", facecolor="white")
    chart.get_layout_engine().set(rect=(0, 0, 1, 1 - 0.7 / size[1]), w_pad=0.12, h_pad=0.1)
    chart.text(
        0.012, 1 - 0.12 / size[1], "Milliseconds for one run; shorter is faster", size=13, weight="bold", va="top"
    )
    chart.text(
        0.012, 1 - 0.4 / size[1], f"{conditions}. Ratios are to the fastest other engine.", color=FAINT, va="top"
    )
    panels = chart.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    for panel in panels[len(races) :]:
        panel.set_visible(False)
    for panel, race in zip(panels, races):
        times = [race.medians.get(engine, 0) for engine in engines]
        bars = panel.barh(engines, times, 0.72, color=[ACCENT if engine == OURS else PEER for engine in engines])
        ours, *_ = panel.bar_label(
            bars, [figure(time) if time else "not run" for time in times], padding=3, color=FAINT
        )
        ours.set(color=ACCENT, weight="bold")
        panel.set_title(race.label, loc="left", size=10.5, weight="bold")
        panel.set_title(f"{race.lead:.2f}×" if race.lead else "", loc="right", size=10.5, color=ACCENT)  # noqa: RUF001
        panel.set(xlim=(0, 1.25 * max(times)), ylim=(len(engines) - 0.5, -0.5), xticks=[])
        panel.tick_params(length=0, colors=INK)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
        panel.spines["left"].set_color(FAINT)
    chart.savefig(path, dpi=150, metadata={"Date": None} if path.suffix == ".svg" else None)
