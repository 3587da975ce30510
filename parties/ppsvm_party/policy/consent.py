"""What a party checks against its own policy before it takes part."""

from dataclasses import replace

import numpy as np

from ppsvm_common.data.encoding import Summary
from ppsvm_common.data.labels import check_all_labelled
from ppsvm_common.dictionary.entries import UNDECLARED
from ppsvm_common.dictionary.reading import ReadTable
from ppsvm_common.errors import BadInput, Refused
from ppsvm_common.secure_svm.train import not_offered
from ppsvm_common.spelling import column_key
from ppsvm_common.study.job import Job, Mode, Scoring, Training
from ppsvm_common.study.model_file import model_path
from ppsvm_common.study.policy import Policy
from ppsvm_common.text import quoted
from ppsvm_party.site import Site


def site_in(site: Site, job: Job) -> Site:
    """Return the site as it is in this job, which may leave out other parties of a horizontal study."""
    if isinstance(job.task, Scoring) or job.task.parties is None:
        return site
    if site.study.partition != "horizontal" or site.name not in job.task.parties:
        raise BadInput("the job leaves out a party that it needs.", public=True)
    return site.among(job.task.parties)


def check_job(site: Site, job: Job) -> None:
    """Refuse a job that the policy does not allow. This runs before any key is made, and so before any data moves."""
    policy, task = site.config, job.task
    if job.study != site.study.fingerprint():
        cause = "refused the job; its study.toml differs from yours."
        raise Refused(cause, "Agree on one copy, and have every party join it.", public=True)
    site.study.check_mode(task.disclose)
    _check_mode(policy, task)
    if isinstance(task, Scoring):
        site.study.check_neutral("Scoring through the study", "Its models score offline.")
        if task.client >= len(site.study.parties):
            raise BadInput("the job names a party that is not in the study.", public=True)
        return
    if model_path(site.folder, job.id).exists():
        raise BadInput("the job has the id of an earlier one, whose model it would replace.", public=True)
    site = site_in(site, job)
    _check_ids(site, task)
    _check_folds(site, task)
    _check_kinds(site, task)
    _check_quantity(site, task)
    if task.min_rows < policy.min_rows or task.min_rows_per_weight < policy.min_rows_per_weight:
        raise Refused("refused the job; its min_rows or min_rows_per_weight is stricter than the job's.", public=True)
    if any(holder >= len(site.study.parties) for column in task.columns for holder in column.holders):
        raise BadInput("the job names a party that is not in the study.", public=True)
    check_rows(site.rows, policy.min_rows, "its table has")


def _check_mode(policy: Policy, task: Training | Scoring) -> None:
    """A refusal advises the mode that is allowed, and so must also name what that mode would refuse in turn."""
    try:
        policy.check_mode(task.disclose)
    except Refused as refusal:
        if isinstance(task, Scoring) or task.goal != "model":
            raise
        mode: Mode = policy.allow if task.options.classifies else "model"
        instead = dict.fromkeys([f"--disclose {mode}", *not_offered(task.options, mode, task.weight).values()])
        remedy = refusal.remedy.replace(f"--disclose {policy.allow}", " and ".join(instead), 1)
        raise replace(refusal, remedy=remedy) from None


def _check_quantity(site: Site, task: Training) -> None:
    """Judge a label that is to be fitted on all rows. A fault that only the cohort showed would tell who is in it."""
    label = site.study.label
    if not (label and task.options.regresses and task.disclose == "model"):
        return
    for table in (own.read.under_own_condition(label) for own in site.tables if own.info.has_label):
        if not _is_quantity(table, label):
            cause = f"the label {quoted(label)} holds a cell that is not a usable number."
            raise BadInput(cause, "For classes use --type c-svc. Otherwise its operator should mend it.", public=True)
        if site.study.partition == "horizontal":
            check_all_labelled(table, label, classifies=False)


def _is_quantity(table: ReadTable, label: str) -> bool:
    """A class such as "none" would be a missing number, and its rows would leave the overlap for all to see."""
    try:
        missing = np.isnan(table.numbers(label))
    except BadInput:
        return False
    if not missing.any():
        return True
    codes, classes = table.spelled(label, label=True)
    return not any(classes[code] for code in np.unique(codes[missing]).tolist())


def _check_ids(site: Site, task: Training) -> None:
    ids = {key for own in site.tables for key in own.id_like}
    if task.weight and column_key(task.weight) in {*ids, column_key(site.study.id_column)}:
        cause = "refused the job; it names an id column as the weight, which would disclose the ids."
        raise Refused(cause, public=True)
    for column in task.columns:
        if column.kind == "text" and column.held_in(site.index, ids) and not site.config.allow_id_categories:
            raise Refused(
                f"refused to read column {quoted(column.header)} as categories; it looks like an id, and the model "
                "would name each value that has many rows.",
                "Leave it out of --keep, or ask the owner of every party that holds it to consider "
                "allow_id_categories = true in party.toml.",
                public=True,
            )


def _check_folds(site: Site, task: Training) -> None:
    if task.selection:
        task.selection.check_fits()
    if task.selection and task.selection.leave_site_out and site.study.partition != "horizontal":
        raise BadInput("the job leaves out sites that do not hold whole rows.", public=True)
    name = task.selection and task.selection.fold_by
    if name and not all(own.table.raw.has(name) for own in site.tables if own.info.has_label):
        cause = f"it holds labels but not the column {quoted(name)}, which --fold-by names."
        raise BadInput(cause, "Check the spelling. The column must be in every table that has the label.", public=True)
    if name and any(
        own.read.declared.entries().get(column_key(name), UNDECLARED).kind == "ignored" for own in site.tables
    ):
        cause = f"refused to group by {quoted(name)}, which the study's dictionary ignores."
        raise Refused(cause, 'Use another column, or amend the dictionary to give it kind = "id".', public=True)


def _check_kinds(site: Site, task: Training) -> None:
    """Whether text can be read as numbers depends on its cells, so a job may not try."""
    infos = [info for own in site.tables for info in own.info.columns if not (info.markers_only or info.binary)]
    texts = {column_key(info.name) for info in infos if info.kind in ("category", "code", "boolean")}
    if any(column.kind == "number" and column.held_in(site.index, texts) for column in task.columns):
        raise BadInput("the job reads a text column as numbers.", public=True)


def check_weights(task: Training, summary: Summary) -> None:
    """Refuse a linear model so wide that its weights, public in either mode, would tell who was in the table."""
    weights = summary.encoding.features + 1
    if task.options.kernel == "linear" and weights > task.max_weights(summary):
        raise Refused(
            f"refused a linear model of {weights:,} weights for each classifier on {summary.rows:,} rows.",
            f"At most {task.max_weights(summary):,} are allowed. Use --drop or --kernel rbf, or ask each party's owner "
            f"to consider min_rows_per_weight = {100 * summary.rows // weights / 100:g} in party.toml.",
            public=True,
        )


def check_rows(rows: int, min_rows: int, subject: str) -> None:
    if rows < min_rows:
        raise Refused(f"refused the job; {subject} fewer than min_rows = {min_rows} rows.", public=True)
