"""One self-contained HTML page about a model. It shows pooled figures and weights."""

from pathlib import Path

import jinja2
from markupsafe import Markup

from ppsvm.report import formats
from ppsvm.report.calibration import risk_groups
from ppsvm.report.charts import calibration_chart, convergence_chart, roc_chart
from ppsvm.report.estimates import comparisons, estimates_of, is_vague
from ppsvm.report.reading import condition_text, entry_details
from ppsvm.report.sites import site_results
from ppsvm.report.tables import class_results, heat_map
from ppsvm.report.thresholds import threshold_rows
from ppsvm.report.weights import importances, weight_lists
from ppsvm_common.accounting import DEFAULT_EPSILON, rho_of
from ppsvm_common.dictionary.entries import NO_DICTIONARY
from ppsvm_common.files import atomic_write
from ppsvm_common.spelling import column_key
from ppsvm_common.study.disclosures import disclosed_by, traits_of
from ppsvm_common.study.model_file import Model
from ppsvm_common.text import printable


def write_report(model: Model, out: Path) -> None:
    header, origin = model.header, model.header.origin
    traits = traits_of(origin.partition, origin.disclose, header.options, bool(header.selection)) if origin else set()
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__),
        autoescape=True,
        finalize=_show,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    dictionary = header.dictionary or NO_DICTIONARY
    entries = dictionary.entries()
    templates.filters |= formats.FILTERS | {
        "details": entry_details,
        "entry": lambda name: entries.get(column_key(name)),
    }
    templates.tests["vague"] = is_vague
    estimates, groups = estimates_of(header), risk_groups(header)
    page = templates.get_template("page.html").render(
        **dict(header),
        cohort={name: condition_text(condition) for name, condition in dictionary.cohort.items()},
        predictor=model.predictor,
        disclosures=disclosed_by(traits),
        classes=class_results(header),
        predicts_most_probable=header.predicts_most_probable,
        estimates=estimates,
        comparisons=comparisons(header, estimates),
        roc=roc_chart(header, estimates),
        by_site=site_results(header.validation),
        thresholds=threshold_rows(header),
        risk_groups=groups,
        calibration=calibration_chart(header, groups),
        default_epsilon=DEFAULT_EPSILON,
        default_rho=rho_of(DEFAULT_EPSILON),
        convergence=convergence_chart(header),
        heat_map=heat_map(header),
        weight_lists=weight_lists(model),
        importances=importances(model),
    )
    with atomic_write(out) as file:
        file.write(page.encode())


def _show(value: object) -> object:
    """Keep a name's direction marks from reordering the words around it. Escaping only stops markup."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
