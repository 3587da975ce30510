"""Write a figure with no more digits than its noise leaves it."""

import datetime
import math

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_coordinator.description.records import CellFigures, ColumnProfile, Noisy

UNKNOWN = "?"
_DROWNED = 0.25  # A share with this much noise tells nothing.


def moment(when: datetime.datetime) -> str:
    return f"{when.astimezone(datetime.UTC):%Y-%m-%d %H:%M} UTC"


def dates(days: Floats) -> list[str]:
    """Noise can carry a day past any calendar, so it is kept within the years 1000 to 9999."""
    return list(np.datetime_as_string(np.clip(np.floor(days), -354_285, 2_932_896).astype("M8[D]")).tolist())


def digits(value: float, step: float) -> str:
    """Show a number down to the leading digit of `step`."""
    places = -math.floor(math.log10(step)) if step else 0
    if places > 7 or abs(value) >= 1e12:
        return f"{value:.{min(max(math.floor(math.log10(abs(value) or step)) + places, 0), 14)}e}"
    return f"{round(value, max(places, 0)) + 0.0:,.{max(places, 0)}f}"


def amount(figure: Noisy, scale: float = 0) -> str:
    """An exact figure gets about three digits of `scale`, or of itself."""
    if not figure.noise:
        return digits(figure.value, (scale or abs(figure.value)) / 100)
    return f"{digits(figure.value, figure.noise / 1.5)} ±{digits(figure.noise, figure.noise / 1.5)}"


def count(figure: Noisy) -> str:
    return f"{figure.value:,.0f}" + (f" ±{max(figure.noise, 1):,.0f}" if figure.noise else "")


def share(figure: Noisy | None) -> str:
    if figure is None or figure.noise >= _DROWNED:
        return UNKNOWN
    value, noise = 100 * min(max(figure.value, 0), 1), 100 * figure.noise
    if not noise:
        return f"{value:.0f}%" if value in (0, 100) else f"{min(max(value, 0.1), 99.9):.1f}%"
    return f"{value:.0f}% ±{noise:.0f}" if noise >= 0.95 else f"{value:.1f}% ±{max(noise, 0.1):.1f}"


def centre(column: ColumnProfile, cells: CellFigures) -> str:
    if (mean := cells.mean) is None:
        return UNKNOWN
    if column.kind == "binary":
        return share(mean)
    if column.kind == "date":
        return dates(np.array([mean.value]))[0] + (f" ±{max(mean.noise, 1):,.0f} d" if mean.noise else "")
    return amount(mean, column.deviation.value if column.deviation else 0)


def spread(column: ColumnProfile, cells: CellFigures) -> str:
    if column.kind == "binary":
        return ""
    if (deviation := cells.deviation) is None:
        return UNKNOWN
    days = " d" if column.kind == "date" else ""
    if deviation.value < 2.001 * deviation.noise:  # It cannot be told from zero.
        most = deviation.value + 2 * deviation.noise
        return f"under {digits(most, most / 10)}{days}"
    return amount(deviation, column.deviation.value if column.deviation else 0) + days


def window(column: ColumnProfile) -> str:
    if not column.window:
        return ""
    ends = column.window.low, column.window.high
    step = (ends[1] - ends[0]) / 10
    return " to ".join(dates(np.array(ends)) if column.kind == "date" else [digits(end, step) for end in ends])
