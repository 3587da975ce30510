"""Models to report on, and ways to read their pages."""

import contextlib
import dataclasses
from pathlib import Path

import numpy as np

from ppsvm.api.local_fit import fit_table
from ppsvm.api.options import Settings
from ppsvm.column_roles import ColumnRoles
from ppsvm.frames import table_from
from ppsvm_common.data.columns import ColumnOptions
from ppsvm_common.options import SvmOptions
from ppsvm_common.study.model_file import Model
from tests.support.studies import LocalStudy, patients

PRINTED_WIDTH = 672  # A4 within the page's margins, in CSS pixels.


def fitted(frame, label="label", selection=None, scale="standard", **options):
    table, columns = table_from(frame), ColumnOptions(scale=scale)
    return fit_table(table, ColumnRoles(label=label), Settings(SvmOptions(**options), columns, selection)).model


def changed(model, **fields):
    return dataclasses.replace(model, header=model.header.model_copy(update=fields))


def trained(folder, partition, parties, *flags, frame=None, **policy):
    """The coordinator's copy of a real job's model, and a party's."""
    study = LocalStudy(folder / "study", patients() if frame is None else frame, partition, parties, **policy)
    with study.serving():
        path = Path(study.train(*flags).json["model"])
    return Model.load(path), Model.load(study.parties[0] / "models" / path.name)


def cells(page, rows):
    return page.locator(rows).evaluate_all("rows => rows.map(row => [...row.cells].map(cell => cell.innerText))")


def value(text):
    return float(text.replace("\u2212", "-").replace(",", "").rstrip("%"))


def drawn(page, title):
    """A chart's last curve, in fractions of the plot that its grid lines span."""
    chart = page.locator(f"svg[aria-label^='{title}']")
    boxes = chart.locator(".rule").evaluate_all(
        "rules => rules.map(rule => rule.getBBox()).map(b => [b.x, b.y, b.width, b.height])"
    )
    left, top, width, height = *np.min(boxes, axis=0)[:2], *np.max(boxes, axis=0)[2:]
    x, y = np.loadtxt(chart.locator("polyline").last.get_attribute("points").split(), delimiter=",").T
    return (x - left) / width, 1 - (y - top) / height


def figures(page):
    """The first table: each figure's value, interval and baseline, by its title."""
    rows = page.locator("#estimates tbody tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.firstChild?.textContent.trim()))"
    )
    estimates = [row[1].split()[1::2] for row in cells(page, "#estimates tbody tr")]
    return {
        title: [shown, *(end.strip("()") for end in ends), baseline]
        for (title, shown, baseline), ends in zip(rows, estimates, strict=True)
    }


@contextlib.contextmanager
def printed(page):
    screen = page.viewport_size
    page.emulate_media(media="print")
    page.set_viewport_size({"width": PRINTED_WIDTH, "height": 1000})
    try:
        yield
    finally:
        page.emulate_media(media="screen")
        page.set_viewport_size(screen)
