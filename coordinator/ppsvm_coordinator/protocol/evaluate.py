"""Judge a finished model on the study's rows. Nothing is trained or published."""

from typing import NamedTuple

from ppsvm_common.accounting import epsilon_of
from ppsvm_common.data.labels import class_named
from ppsvm_common.errors import BadInput
from ppsvm_common.spelling import column_key
from ppsvm_common.steps import Step
from ppsvm_common.study.config import StudyConfig
from ppsvm_common.study.model_file import Header, Model, Privacy
from ppsvm_common.sums.queries import Charge, Encode, Finish
from ppsvm_common.svm.metrics import Validation
from ppsvm_common.text import listed, quoted
from ppsvm_coordinator.private.encode import count_cohort
from ppsvm_coordinator.private.judging.classifier import judge_classifier
from ppsvm_coordinator.private.judging.finished import check_model, located, scorer_of
from ppsvm_coordinator.private.sums import Sums
from ppsvm_coordinator.protocol.job import OpenJob

_COHORT_PART, _PILOT_PART = 0.03, 0.1


class Evaluation(NamedTuple):
    validation: Validation
    privacy: Privacy | None  # What it spent, if it had noise.
    notices: list[str]


def check_fits(model: Model, study: StudyConfig) -> None:
    """Refuse, before any party is called, a model that is not about this study's label."""
    check_model(model, study)
    header, known = model.header, study.known_classes or tuple(study.label_groups)
    if known and header.summary.classes and not any(class_named(name, header.summary.classes) for name in known):
        own, theirs = (listed(list(map(quoted, each)), 10) for each in (header.summary.classes, known))
        raise BadInput(
            f"The model's classes are {own}, and the study's are {theirs}.", "Train it with the study's --group."
        )
    if header.label_groups and header.label_groups != study.label_groups:
        raise BadInput(
            "The model groups the labels otherwise than the study does.", "Train it with the study's --group."
        )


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
        validation = await _judge(sums, model, rho)
        await sums.tell(Finish())
    return Evaluation(validation, privacy, [*_notices(job, header, validation), *job.notices])


async def _judge(sums: Sums, model: Model, rho: float | None) -> Validation:
    header = model.header
    encoding = header.summary.encoding.model_copy(update={"rows": sums.rows})
    await sums.tell(Encode(summary=header.summary.model_copy(update={"encoding": encoding})))
    scorer = await located(await scorer_of(sums, model), rho and rho * _PILOT_PART)
    rho, counts = rho and rho * (1 - _PILOT_PART), header.summary.class_counts
    return await judge_classifier(
        scorer, rho, counts, header.platt, header.platt if header.predicts_most_probable else None
    )


def _notices(job: OpenJob, header: Header, validation: Validation) -> list[str]:
    study, origin, notices = job.session.study, header.origin, []
    if (
        origin
        and origin.study == study.name
        and (seen := [name for name in study.party_names if name in origin.parties])
    ):
        notices.append(f"The model was trained on rows of {listed(seen, 10)}, so its figures there may flatter it.")
    if header.dictionary:
        own, theirs = header.dictionary.entries(), study.model_dictionary(job.plan.task.columns).entries()
        keys = {column.name: column_key(column.name) for column in job.plan.task.columns}
        if differing := [quoted(name) for name, key in keys.items() if own.get(key) != theirs.get(key)]:
            notices.append(f"The study's dictionary was used, and the model's differs in {listed(differing, 10)}.")
    if validation.confusion and (counted := sum(map(sum, validation.confusion))) < 0.8 * validation.rows - 50:
        notices.append(f"Only about {counted:,} of the {validation.rows:,} rows have a class that the model knows.")
    return notices
