"""Judge a finished model on the study's rows. Nothing is trained or published."""

from collections.abc import Sequence
from typing import NamedTuple

from ppsvm_common.accounting import epsilon_of
from ppsvm_common.data.columns import Column
from ppsvm_common.data.encoding import NumberColumn, TextColumn
from ppsvm_common.data.labels import class_named
from ppsvm_common.dictionary.entries import NO_DICTIONARY, UNDECLARED, Derived, Dictionary
from ppsvm_common.dictionary.reading import ReadTable
from ppsvm_common.errors import BadInput
from ppsvm_common.spelling import column_key
from ppsvm_common.steps import Step
from ppsvm_common.study.config import StudyConfig
from ppsvm_common.study.model_file import Header, Model, Privacy
from ppsvm_common.sums.queries import Charge, Encode, Finish
from ppsvm_common.svm.metrics import Validation
from ppsvm_common.tables import Table
from ppsvm_common.tables.arrow import strings
from ppsvm_common.tables.column import RawColumn
from ppsvm_common.text import listed, quoted
from ppsvm_coordinator.private.encode import count_cohort, find_target
from ppsvm_coordinator.private.judging.classifier import judge_classifier
from ppsvm_coordinator.private.judging.finished import check_model, guessed_target, judge_detector, located, scorer_of
from ppsvm_coordinator.private.judging.regression import judge_regression
from ppsvm_coordinator.private.sums import Sums
from ppsvm_coordinator.protocol.session import OpenJob

_COHORT_PART, _PILOT_PART, _TARGET_PART = 0.03, 0.1, 0.2
_AS_STUDY = "Train it with the study's dictionary and --group."


class Evaluation(NamedTuple):
    validation: Validation
    privacy: Privacy | None  # What it spent, if it had noise.
    notices: list[str]


def check_fits(model: Model, study: StudyConfig) -> None:
    """Refuse, before any party is called, a model that is not about this study's label."""
    check_model(model, study)
    header, known = model.header, study.known_classes or tuple(study.label_groups)
    if known and header.summary.classes and not any(class_named(name, header.summary.classes) for name in known):
        classes, others = (listed(list(map(quoted, each)), 10) for each in (header.summary.classes, known))
        raise BadInput(f"The model's classes are {classes}, and the study's are {others}.", _AS_STUDY)
    own, theirs = (header.dictionary or NO_DICTIONARY).entries(), study.declared.entries()
    for column in header.summary.encoding.columns:
        mine, other = (entries.get(column_key(column.name), UNDECLARED) for entries in (own, theirs))
        derived = isinstance(mine, Derived) and isinstance(other, Derived)
        if mine != other if derived else mine.unit and other.unit and mine.unit != other.unit:
            raise BadInput(
                f"The model's {quoted(column.name)} has another formula or unit than the study's.", _AS_STUDY
            )
    if header.label_groups and header.label_groups != study.label_groups:
        raise BadInput("The model groups the labels otherwise than the study does.", _AS_STUDY)


async def judge_finished(job: OpenJob, model: Model) -> Evaluation:
    study, quote, header, privacy = job.session.study, job.plan.quote, model.header, None
    async with job.session.step(Step.EVALUATE) as context:
        sums, rho = job.sums(context), None
        if quote and job.plan.task.rho:
            rho = min(job.plan.task.rho, quote.spending.model(sums.rows, len(header.summary.classes)))
            await sums.tell(Charge(rho=rho, purpose="evaluation"))
            privacy = Privacy(epsilon=epsilon_of(rho, quote.delta), delta=quote.delta, rho=rho)
            if study.has_cohort:
                sums.rows = min(sums.rows, max(1, round((await count_cohort(sums, rho * _COHORT_PART))[0])))
                rho *= 1 - _COHORT_PART
        validation = await _judge(sums, study, job.plan.task.columns, model, rho)
        await sums.tell(Finish())
    return Evaluation(validation, privacy, [*_notices(job, header, validation), *job.notices])


async def _judge(
    sums: Sums, study: StudyConfig, columns: Sequence[Column], model: Model, rho: float | None
) -> Validation:
    header, target = model.header, model.header.summary.target
    if header.options.regresses and not target:
        target = await find_target(sums, study, rho * _TARGET_PART) if rho else guessed_target(model)
        rho = rho and rho * (1 - _TARGET_PART)
    encoded = (
        _respelled(own, column, study) for own, column in zip(header.summary.encoding.columns, columns, strict=True)
    )
    encoding = header.summary.encoding.model_copy(update={"rows": sums.rows, "columns": tuple(encoded)})
    await sums.tell(Encode(summary=header.summary.model_copy(update={"encoding": encoding, "target": target})))
    scorer = await scorer_of(sums, model)
    if target:
        unit = target.deviation or 1.0
        return await judge_regression(scorer.through(1 / unit, -target.mean / unit), rho, target)
    if not header.summary.classes:
        return await judge_detector(scorer, rho)
    scorer, deciding = await located(scorer, rho and rho * _PILOT_PART), header.predicts_most_probable
    rho, counts = rho and rho * (1 - _PILOT_PART), header.summary.class_counts
    return await judge_classifier(scorer, rho, counts, header.platt, header.platt if deciding else None, own_rows=False)


def _respelled(own: NumberColumn | TextColumn, column: Column, study: StudyConfig) -> NumberColumn | TextColumn:
    """Name a model's levels as the parties will read them: where it has "yes", they may have "True"."""
    if own.kind == "number" or not own.counts or isinstance(entry := column.entry(study.declared.entries()), Derived):
        return own
    levels = Table("the model", [own.name], [RawColumn(strings(list(own.counts)))])
    read = ReadTable(levels, Dictionary(columns={own.name: entry}), stored=True).categories(own.name)
    names = [
        read.levels[code] if code >= 0 else name for name, code in zip(own.counts, read.codes.tolist(), strict=True)
    ]
    if len(set(names)) < len(names):
        raise BadInput(
            f"The study's dictionary joins levels of {quoted(own.name)} that the model tells apart.", _AS_STUDY
        )
    return own.model_copy(update={"counts": dict(zip(names, own.counts.values(), strict=True))})


def _notices(job: OpenJob, header: Header, validation: Validation) -> list[str]:
    study, origin, notices = job.session.study, header.origin, []
    if (
        origin
        and origin.study == study.name
        and (seen := [name for name in study.party_names if name in origin.parties])
    ):
        notices.append(f"The model was trained on rows of {listed(seen, 10)}, so its figures there may flatter it.")
    if header.dictionary:
        own, theirs = header.dictionary.entries(), study.declared.entries()
        differing = [
            quoted(column.name)
            for column in job.plan.task.columns
            if column.read_as != "boolean" and own.get(column_key(column.name)) != column.entry(theirs)
        ]
        if differing:
            notices.append(f"The study's dictionary was used, and the model's differs in {listed(differing, 10)}.")
    if validation.confusion and (counted := sum(map(sum, validation.confusion))) < 0.8 * validation.rows - 50:
        notices.append(f"Only about {counted:,} of the {validation.rows:,} rows have a class that the model knows.")
    return notices
