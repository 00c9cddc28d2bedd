"""Draws the benchmark suite's JSON as charts."""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from typing import Any, Optional

from matplotlib.figure import Figure  # type: ignore[import]

Json = dict[str, Any]
# Nanoseconds, by workload, then by side, then by the swept value.
Curves = dict[str, dict[str, dict[float, float]]]

COLOURS = {
    "bulkhead": "#0072b2",
    "onetbb": "#e69f00",
    "openmp": "#009e73",
    "openmp-guided": "#56b4e9",
    "taskflow": "#cc79a7",
    "serial": "#777777",
}
LOOPS = ("for/even/", "for/skewed/", "reduce/even/", "reduce/skewed/")
MET, MISSED = "#0072b2", "#d55e00"


def medians(results: Json) -> dict[str, float]:
    return {
        row["run_name"]: row["real_time"]
        for row in results["benchmarks"]
        if row.get("aggregate_name") == "median"
    }


def curves(results: Json, prefixes: tuple[str, ...]) -> Curves:
    """From the rows that are named workload/value/side."""
    found: Curves = defaultdict(lambda: defaultdict(dict))
    for name, time in medians(results).items():
        if name.startswith(prefixes):
            workload, value, side = name.rsplit("/", 2)
            found[workload][side][float(value)] = time
    return found


def bar_chart(rows: int, title: str) -> tuple[Figure, Any]:
    figure = Figure(figsize=(10, 1.5 + 0.27 * rows), layout="constrained")
    axes = figure.subplots()
    axes.set_title(title)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_ylim(rows - 0.4, -0.6)
    return figure, axes


def draw_targets(results: Json) -> Optional[Figure]:
    scores = [s for s in results["scores"] if s["least_ratio"] and s["ratio"] is not None]
    if not scores:
        return None
    figure, axes = bar_chart(len(scores), "Bulkhead's advantage; red misses its target")
    names = [f"{score['row']} : {score['peer']}" for score in scores]
    # A ratio of zero has no place on a logarithmic axis.
    lengths = [max(score["ratio"], 0.01) - 1 for score in scores]
    bars = axes.barh(names, lengths, left=1, color=[MET if s["met"] else MISSED for s in scores])
    axes.bar_label(bars, [f"{score['ratio']:.2f}x" for score in scores], padding=6, fontsize=8)
    targets = [score["least_ratio"] for score in scores]
    axes.scatter(targets, names, marker="|", s=160, color="black", label="target", zorder=3)
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.use_sticky_edges = False
    axes.margins(x=0.12)
    axes.set_xlabel("times as good")
    axes.legend(loc="lower right")
    return figure


def draw_memory(results: Json) -> Optional[Figure]:
    scores = [s for s in results["scores"] if s["our_peak_bytes"] and s["their_peak_bytes"]]
    if not scores:
        return None
    figure, axes = bar_chart(len(scores), "Peak resident memory, input included")
    for shift, key, label, colour in [
        (-0.2, "our_peak_bytes", "bulkhead", COLOURS["bulkhead"]),
        (0.2, "their_peak_bytes", "what it is set against", COLOURS["onetbb"]),
    ]:
        places = [i + shift for i in range(len(scores))]
        axes.barh(places, [s[key] / 1e6 for s in scores], height=0.4, label=label, color=colour)
    axes.set_yticks(range(len(scores)), [f"{s['row']} : {s['peer']}" for s in scores])
    axes.set_xlim(left=1)
    axes.set_xlabel("MB")
    axes.legend()
    return figure


def draw_speedups(workloads: Curves, swept: str, base: int) -> Optional[Figure]:
    workloads = {name: sides for name, sides in workloads.items() if "serial" in sides}
    if not workloads:
        return None
    figure = Figure(figsize=(11, 3.6 * ((len(workloads) + 1) // 2)), layout="constrained")
    for place, (workload, sides) in enumerate(workloads.items(), start=1):
        axes = figure.add_subplot((len(workloads) + 1) // 2, 2, place)
        for side, times in sides.items():
            speedups = [sides["serial"][value] / time for value, time in times.items()]
            axes.plot(list(times), speedups, marker="o", label=side, color=COLOURS.get(side))
        axes.set_xscale("log", base=base)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set(title=workload, xlabel=swept, ylabel="times as fast as serial", ylim=(0, None))
        axes.legend(fontsize=8)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="what bulkhead-suite --json wrote")
    parser.add_argument("folder", type=Path, help="where the PNG files go")
    arguments = parser.parse_args()
    try:
        results = json.loads(arguments.results.read_text())
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {arguments.results}: {error}")

    charts = {
        "targets": draw_targets(results),
        "memory": draw_memory(results),
        "loops": draw_speedups(curves(results, LOOPS), "items", base=10),
        "workers": draw_speedups(curves(results, ("workers/",)), "workers", base=2),
    }
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name, figure in charts.items():
        if figure is not None:
            figure.savefig(arguments.folder / f"{name}.png", dpi=110)


if __name__ == "__main__":
    main()
