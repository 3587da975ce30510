"""How the page writes numbers and their names."""

from collections.abc import Callable

import numpy as np

from ppsvm_common.study.enrolment import spoken
from ppsvm_common.svm.verdicts import FIGURES


def number(value: float) -> str:
    """Show four significant digits or, from 1,000 up, every digit before the point."""
    text = f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value + 0.0:.4g}"
    return text.replace("e-0", "e-").replace("e+", "e").replace("-", "\u2212")


def signed(value: float) -> str:
    return f"+{number(value)}" if value > 0 else number(value)


def date(days: float) -> str:
    """Noise can carry a mean past any calendar, so it is kept within the years 1 to 9999."""
    return str(np.datetime64(int(np.clip(np.floor(days), -719_162, 2_932_896)), "D"))


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 600 else f"{seconds / 60:,.0f} min"


def size(count: int) -> str:
    for unit, name in (1e9, "GB"), (1e6, "MB"), (1e3, "kB"):
        if count >= unit:
            return f"{count / unit:,.1f} {name}"
    return f"{count} B"


def score(value: float, metric: str) -> str:
    if metric == "rmse":
        return number(value)
    return f"{value:.3f}" if metric == "auc" else f"{value:.1%}"


def figure(value: float, name: str) -> str:
    """Write one of `FIGURES` as the terminal does."""
    return number(value) if name.endswith("rmse") else format(value, FIGURES[name][1]).replace("-", "\u2212")


def figure_title(name: str) -> str:
    title = FIGURES[name][0]
    return title[0].upper() + title[1:]


def noisy_percent(fraction: float) -> str:
    """Noise can carry a fraction past either end. Beside a rare class, a tenth of a point matters."""
    return f"{min(max(fraction, 0), 1):.{int(0.99 < fraction < 0.9995)}%}"


def points(fraction: float) -> str:
    """Give a noise's deviation in percentage points, roughly."""
    amount = f"{100 * fraction:.0f}" if fraction >= 0.01 else f"{max(100 * fraction, 0.01):.1g}"
    return f"{amount} point{'' if amount == '1' else 's'}"


def privacy_cost(epsilon: float, delta: float) -> str:
    return f"epsilon = {epsilon:.4g} at delta = {delta:g}"


def metric_name(metric: str) -> str:
    return metric.upper() if metric in ("auc", "rmse") else metric.replace("_", " ").replace("-", " ")


FILTERS: dict[str, Callable[..., str]] = {
    "whole": "{:,}".format,
    "percent": "{:.1%}".format,
    **{each.__name__: each for each in (number, signed, date, counted, duration, size, score, noisy_percent)},
    **{each.__name__: each for each in (metric_name, figure, figure_title, spoken)},
}
