"""One self-contained HTML page about a model. It shows pooled figures and weights, and never a row."""

from pathlib import Path

import jinja2
from markupsafe import Markup

from ppsvm.report import formats
from ppsvm.report.charts import calibration_chart, convergence_chart, roc_chart
from ppsvm.report.tables import class_results, heat_map
from ppsvm.report.weights import weight_lists
from ppsvm_common.files import atomic_write
from ppsvm_common.study.disclosures import Disclosure, disclosed_by, traits_of
from ppsvm_common.study.model_file import Header, Model
from ppsvm_common.text import printable


def write_report(model: Model, out: Path) -> None:
    header = model.header
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__),
        autoescape=True,
        finalize=_show,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= formats.FILTERS
    page = templates.get_template("page.html").render(
        **dict(header),
        predictor=model.predictor,
        disclosures=_disclosures(header),
        classes=class_results(header),
        roc=roc_chart(header),
        calibration=calibration_chart(header),
        convergence=convergence_chart(header),
        heat_map=heat_map(header),
        weight_lists=weight_lists(model),
    )
    with atomic_write(out) as file:
        file.write(page.encode())


def _disclosures(header: Header) -> list[Disclosure]:
    if (origin := header.origin) is None:
        return []
    return disclosed_by(traits_of(origin.partition, origin.disclose, header.options, header.selection is not None))


def _show(value: object) -> object:
    """Keep a name's direction marks from reordering the words around it. Escaping only stops markup."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
