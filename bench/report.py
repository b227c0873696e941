"""Results as Markdown tables, JSON and SVG charts, and the output check that comes before any timing."""

import json
import re
import statistics
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

SUBJECT = "Trivet"


def error(want: dict[str, np.ndarray], got: dict[str, np.ndarray]) -> float:
    """Returns the largest difference in any output, as a fraction of that output's largest magnitude."""
    worst = 0.0
    for name, expected in want.items():
        if got[name].shape != expected.shape:
            raise ValueError(f"output {name} has shape {got[name].shape}, want {expected.shape}")
        gap = np.abs(got[name].astype(np.float64) - expected).max() / np.abs(expected).max()
        worst = max(worst, float(np.nan_to_num(gap, nan=np.inf)))
    return worst


def check(
    who: str, want: dict[str, np.ndarray], got: dict[str, np.ndarray], tolerance: float = 1e-4, metric: Callable[..., float] = error
) -> float:
    """Returns the error of got, or raises if it is past the tolerance."""
    gap = metric(want, got)
    if gap > tolerance:
        raise ValueError(f"{who} is off by {gap:.2g} of the output; the limit is {tolerance:g}")
    return gap


@dataclass
class Row:
    workload: str
    # What each contestant took, in the table's unit: less is better. SUBJECT is one of them.
    costs: dict[str, float] = field(default_factory=dict)
    # More columns, printed as they are.
    notes: dict[str, str] = field(default_factory=dict)

    def ratio(self, peer: str) -> float | None:
        """Returns how many times better than the peer Trivet did."""
        return self.costs[peer] / self.costs[SUBJECT] if self.costs.keys() >= {peer, SUBJECT} else None


@dataclass
class Table:
    title: str
    unit: str
    rows: list[Row] = field(default_factory=list)
    # The label of this table's bars in an overview.
    series: str = ""

    def contestants(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row.costs))

    def peers(self) -> list[str]:
        return [name for name in self.contestants() if name != SUBJECT]

    def mean_ratio(self, peer: str) -> float | None:
        """Returns the geometric mean, or None unless every row has a ratio: a failure must not raise the mean."""
        ratios = [row.ratio(peer) for row in self.rows]
        return None if None in ratios else statistics.geometric_mean(ratios)

    def markdown(self) -> str:
        names, peers = self.contestants(), self.peers()
        notes = list(dict.fromkeys(name for row in self.rows for name in row.notes))
        header = ["workload", *(f"{name}, {self.unit}" for name in names), *(f"against {p}" for p in peers), *notes]
        lines = [header, ["---"] * len(header)]
        for row in self.rows:
            costs = [figure(row.costs.get(name)) for name in names]
            ratios = [times(row.ratio(peer)) for peer in peers]
            lines.append([row.workload, *costs, *ratios, *(row.notes.get(name, "") for name in notes)])
        if peers and len(self.rows) > 1:
            means = [times(self.mean_ratio(peer)) for peer in peers]
            lines.append(["geometric mean", *[""] * len(names), *means, *[""] * len(notes)])
        widths = [max(map(len, column)) for column in zip(*lines)]
        body = "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
        return f"### {self.title}\n\n{body}\n"


def figure(value: float | None) -> str:
    return "" if value is None else np.format_float_positional(value, 4, fractional=False, trim="-")


def times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}x"


def on_threads(threads: int) -> str:
    return "one thread" if threads == 1 else f"{threads} threads"


def draw(title: str, caption: str, series: dict[str, dict[str, float | None]], path: Path) -> None:
    """Draws each series' ratios, by workload, as bars; the line at 1 is the peer."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    workloads = list(dict.fromkeys(name for ratios in series.values() for name in ratios))
    drawing = Figure(figsize=(7.5, 1.3 + len(workloads) * (0.1 + 0.18 * len(series))), layout="constrained")
    axes = drawing.subplots()
    height = 0.75 / len(series)
    for i, (label, by_workload) in enumerate(series.items()):
        ratios = [by_workload.get(name) for name in workloads]
        places = np.arange(len(workloads)) + (i - (len(series) - 1) / 2) * height
        bars = axes.barh(places, [ratio or 0 for ratio in ratios], height, label=label)
        axes.bar_label(bars, list(map(times, ratios)), padding=3, fontsize=9)
    axes.axvline(1, color="0.3", linewidth=1, linestyle="--", zorder=0)
    axes.set_yticks(range(len(workloads)), workloads)
    axes.set(title=title, xlabel=f"{caption}: above 1, {SUBJECT} wins")
    axes.invert_yaxis()
    axes.margins(x=0.12, y=0.02)
    axes.spines[["top", "right"]].set_visible(False)
    drawing.legend(loc="outside lower center", ncols=min(len(series), 3), frameon=False)
    # Text stays text, and the same figures give the same file.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": SUBJECT}):
        drawing.savefig(path, metadata={"Date": None})


def chart(table: Table, path: Path) -> None:
    """Draws one table, with a bar for each peer."""
    series = {f"against {peer}": {row.workload: row.ratio(peer) for row in table.rows} for peer in table.peers()}
    draw(table.title, f"the peer's {table.unit} divided by {SUBJECT}'s", series, path)


def overview(tables: list[Table], peer: str, path: Path) -> None:
    """Draws all the tables that name a series in one chart, against one peer."""
    series = {}
    for table in tables:
        if table.series:
            series.setdefault(table.series, {}).update({row.workload: row.ratio(peer) for row in table.rows})
    if series:
        draw(f"{SUBJECT}'s speed against {peer}", f"its time divided by {SUBJECT}'s", series, path)


def save(name: str, machine: dict[str, str], tables: list[Table], folder: Path) -> None:
    """Writes NAME.json, NAME.md and a chart for each table that has a peer."""
    folder.mkdir(parents=True, exist_ok=True)
    record = {"machine": machine, "tables": [asdict(table) for table in tables]}
    (folder / f"{name}.json").write_text(json.dumps(record, indent=1) + "\n")
    facts = "".join(f"- {key}: {value}\n" for key, value in machine.items())
    (folder / f"{name}.md").write_text("\n".join([facts, *(table.markdown() for table in tables)]))
    for table in tables:
        if table.peers():
            chart(table, folder / (re.sub(r"\W+", "-", table.title.lower()).strip("-") + ".svg"))
