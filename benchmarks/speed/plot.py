"""Time against rows."""

import re
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.speed.bench import Result

OURS = {
    "kernel, by rows": "ppsvm, --disclose kernel",
    "shares, by rows": "ppsvm, --disclose exact-model",
    "private, by rows": "ppsvm, --disclose model",
}


def plot(results: dict[str, Result], path: Path) -> None:
    lines: dict[str, dict[int, float]] = {name: {} for name in OURS.values()}
    for title, result in results.items():
        if name := OURS.get(title.partition(": ")[0]):
            rows = int(re.findall(r"/(\d+)", title)[0])
            lines[name][rows] = result.seconds
            for peer, seconds in result.peers.items():
                lines.setdefault(f"{peer}, pooled plaintext", {})[rows] = seconds
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for name, points in lines.items():
        axes.loglog(points.keys(), points.values(), "o-" if name in OURS.values() else "s--", label=name)
    axes.set(xlabel="rows", ylabel="seconds", title="RBF on Cod-RNA: three parties over TLS, on two cores")
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter("{x:,g}")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110)
