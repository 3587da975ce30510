"""Score the study's rows with a finished model, whoever trained it: its scores become the rows' features."""

import math
from dataclasses import replace

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.data.encoding import NumberColumn
from ppsvm_common.errors import BadInput
from ppsvm_common.limits import MAX_MAP_WIDTH
from ppsvm_common.secure_svm.features.basis import lengths
from ppsvm_common.study.config import StudyConfig
from ppsvm_common.study.model_file import Model
from ppsvm_common.sums.exact import PILOT_EDGES
from ppsvm_common.sums.queries import Bins, Features, Folds
from ppsvm_common.sums.wire import MAX_NUMBERS
from ppsvm_common.svm.estimates import fraction_of
from ppsvm_common.svm.metrics import Validation
from ppsvm_coordinator.private.judging.classifier import added_counts, pooled_and_by_site, with_sites
from ppsvm_coordinator.private.judging.scores import Scorer
from ppsvm_coordinator.private.sums import Sums

_MADE_UP_ROWS = 1000
_ROOM = 4  # Deviations of the scores in one unit of a feature. A row beyond 32 units is in no count.
_MOST_SHARED_CENTRES = 4 * MAX_MAP_WIDTH
_AT_EACH_SITE = 'A party that holds whole rows can run "ppsvm evaluate MODEL TABLE" on its own table.'


def check_model(model: Model, study: StudyConfig) -> None:
    """Refuse a model whose scores the parties cannot count."""
    header, kernel, centres = model.header, model.predictor.kernel, model.predictor.centres
    faults = {
        "its support vectors are with the parties": header.private,
        "its pairs of classes vote": len(header.summary.classes) > 2 and not header.layout.against_rest,
        "its kernel is not offered there": kernel.name == "sigmoid"
        or (kernel.name == "poly" and (kernel.coef0 < 0 or not 0 < kernel.degree <= 64)),
        "it has too many support vectors": centres is not None
        and (
            2 * centres.size > MAX_NUMBERS or (study.partition != "horizontal" and len(centres) > _MOST_SHARED_CENTRES)
        ),
    }
    for why, holds in faults.items():
        if holds:
            raise BadInput(f"This model cannot be evaluated across the study, since {why}.", _AT_EACH_SITE)


async def scorer_of(sums: Sums, model: Model) -> Scorer:
    """The parties have encoded their cells as the model does."""
    predictor, summary = model.predictor, model.header.summary
    kernel, landmarks, coefficients, bits = predictor.kernel, predictor.centres, predictor.coefficients, 0
    if landmarks is None:
        landmarks = np.zeros((0, summary.encoding.features))
    elif kernel.name == "poly":
        longest = np.sqrt([[summary.encoding.row_square_bound(summary.bound_bits)]])
        bits = int(np.clip(np.ceil(np.log2(lengths(kernel, longest)[0])), -64, 64))
        coefficients = coefficients * lengths(kernel, landmarks)[:, None] * 2.0**bits

    scores = _usual_scores(model)
    centres, spreads, outputs = scores.mean(axis=0), scores.std(axis=0), scores.shape[1]
    unit = _ROOM * math.sqrt(outputs) * float(spreads.max()) or 1.0
    projection = np.zeros((len(coefficients) + 1, outputs + 1))
    projection[:, :-1] = np.vstack([coefficients, predictor.intercepts - centres]) / unit
    projection[-1, -1] = 1
    await sums.tell(Features(kernel=kernel, landmarks=landmarks, longest_bits=bits, projection=projection))
    weights = np.vstack([unit * np.eye(outputs), centres])[:, None]
    return Scorer(sums, weights, Folds(), 1.0, centres, np.maximum(spreads, 1e-6 * unit))


async def located(scorer: Scorer, rho: float | None) -> Scorer:
    """Find roughly where the real rows' scores lie. Rows that were made up without correlations can be far off."""
    marks: Floats = scorer.centres + np.sinh(np.linspace(-2.6, 2.6, 2 * PILOT_EDGES + 1))[:, None] * scorer.spreads
    edges, middles, widths = marks[1::2], marks[::2], np.gradient(marks, axis=0)[::2] * 2
    noise = scorer.sums.noise.total(Bins(rho=rho, weights=0 * scorer.weights, edges=0 * edges))
    rows = (await scorer.counts(rho, edges)).sum(axis=2)
    rows = np.where(rows > 4 * noise, rows, 0)
    if not rows.any(axis=0).all():
        return scorer
    centres = np.average(middles, axis=0, weights=rows)
    variances = np.average(np.maximum((middles - centres) ** 2, widths**2 / 12), axis=0, weights=rows)
    return replace(scorer, centres=centres, spreads=np.sqrt(variances))


def guessed_target(model: Model) -> NumberColumn:
    """A centre and a scale for the label, from the model alone. These decide where errors get clipped."""
    scores, validation = _usual_scores(model), model.header.validation
    deviation = math.hypot(2 * float(scores.std()), (validation and validation.rmse) or 0) or 1.0
    return NumberColumn(name=model.header.label or "", present=0, mean=float(scores.mean()), deviation=deviation)


async def judge_detector(scorer: Scorer, rho: float | None) -> Validation:
    pooled, by_site = await pooled_and_by_site(scorer, rho, scorer.confusions, added_counts)
    whole, *sites = (
        Validation(rows=max(1, round(counts.sum())), folds=1, estimates={"outside": fraction_of(counts, noise)})
        for (_, counts), noise in [pooled, *by_site]  # Every row has the second class.
    )
    return with_sites(scorer, whole.model_copy(update={"rows": scorer.rows}), sites)


def _usual_scores(model: Model) -> Floats:
    """Of the model's own centres, or of rows whose columns are independent."""
    centres = model.predictor.centres
    if centres is not None and len(centres):
        return model.predictor.scores(centres[:: len(centres) // _MADE_UP_ROWS + 1])
    means, variances = model.header.summary.encoding.feature_moments()
    offsets = np.random.default_rng(0).normal(size=(_MADE_UP_ROWS, len(means)))
    return model.predictor.scores(means + np.sqrt(variances) * offsets)
