"""The README's table and chart: for each job, its range of ratios to the fastest peer."""

from collections import defaultdict
from pathlib import Path

from timing import row, table, times

_RATIOS: dict[tuple[str, str], list[float]] = defaultdict(list)


def note(job: str, peer: str, ratio: float) -> None:
    _RATIOS[job, peer].append(ratio)


def _span(ratios: list[float]) -> str:
    return " to ".join(dict.fromkeys([times(min(ratios)), times(max(ratios))]))


def report(charts: Path | None) -> None:
    if _RATIOS:
        table("Headlines", "Job", "Peer", "ketflow is faster by")
        for names, ratios in _RATIOS.items():
            row([*names, _span(ratios)])
        if charts:
            _draw(charts / "speed.png")


def _draw(path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8.5, 0.8 + 0.3 * len(_RATIOS)), layout="constrained")
    axes = figure.subplots()
    for place, ratios in enumerate(_RATIOS.values()):
        for ratio, shade in [(max(ratios), "#b3cde3"), (min(ratios), "#1f5f9f")]:
            axes.barh(place, ratio - 1, left=1, color=shade)
        axes.text(max(ratios) * 1.15, place, _span(ratios), va="center")
    axes.set_yticks(range(len(_RATIOS)), [f"{job} vs {peer}" for job, peer in _RATIOS])
    axes.set(xscale="log", xlim=(1, 100 * max(map(max, _RATIOS.values()))))
    axes.set_xlabel("Times faster, from the worst shape (dark) to the best")
    axes.spines[["top", "right"]].set_visible(False)
    axes.invert_yaxis()
    figure.savefig(path, dpi=90)
