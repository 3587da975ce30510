"""The results by site: which figures the table shows, and the forest plot's axes."""

import math
from dataclasses import dataclass

from ppsvm.report.charts import Ticks, round_step
from ppsvm.report.estimates import is_vague
from ppsvm.report.formats import number, signed
from ppsvm_common.svm.metrics import Validation
from ppsvm_common.svm.verdicts import worse_sites

_COLUMNS = "auc", "sensitivity", "specificity", "accuracy", "baseline", "prevalence", "mean_risk"
_OTHER_COLUMNS = "auc", "accuracy", "baseline", "balanced_accuracy", "rmse", "baseline_rmse", "outside"
# What `worse_sites` goes by, so that the plot shows why a site is marked. Each has its title and a guess's value.
_PANELS = {
    "auc": ("AUC", 0.5),
    "balanced_accuracy": ("Balanced accuracy, in percent", None),
    "gain": ("Gain, in points", 0.0),
    "rmse": ("RMSE", None),
    "outside": ("Rows outside, in percent", None),
}


@dataclass(frozen=True)
class ForestPanel:
    name: str
    title: str
    guess: float | None
    low: float
    high: float
    ticks: Ticks

    def percent(self, value: float) -> str:
        """A value's place along the axis."""
        return f"{min(max((value - self.low) / (self.high - self.low), 0), 1):.1%}"


@dataclass(frozen=True)
class SiteResults:
    columns: list[str]
    panels: list[ForestPanel]
    worse: dict[str, str]
    untold: int  # The sites that have too few rows for any panel.


def site_results(validation: Validation | None) -> SiteResults | None:
    if not (validation and validation.sites):
        return None
    sites = validation.sites.values()
    # With many classes a site may have no AUC, however many rows it has.
    known = validation.estimates.keys() & {name for site in sites for name in site.estimates}
    columns = [name for name in (_COLUMNS if "prevalence" in known else _OTHER_COLUMNS) if name in known]
    plotted = known - {"balanced_accuracy"} if "auc" in known else known
    panels = [_panel(name, validation) for name in _PANELS if name in plotted]
    told = sum(any(_tells(site, panel.name) for panel in panels) for site in sites)
    return SiteResults(columns, panels, worse_sites(validation), len(sites) - told)


def _tells(site: Validation, name: str) -> bool:
    return name in site.estimates and not is_vague(site.estimates[name], name)


def _panel(name: str, validation: Validation) -> ForestPanel:
    title, guess = _PANELS[name]
    drawn = [
        validation.estimates[name],
        *(own.estimates[name] for own in validation.sites.values() if _tells(own, name)),
    ]
    ends = [end for each in drawn for end in (each.low, each.high)] + ([] if guess is None else [guess])
    step = round_step((max(ends) - min(ends)) / 4 or 1)
    first = math.floor(min(ends) / step + 1e-9)
    steps = max(1, math.ceil(max(ends) / step - 1e-9) - first)
    unit, label = 1 if name in ("auc", "rmse") else 100, signed if name == "gain" else number
    ticks = [(at / steps, label(unit * step * (first + at))) for at in range(steps + 1)]
    return ForestPanel(name, title, guess, first * step, (first + steps) * step, ticks)
