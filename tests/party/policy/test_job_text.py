"""The log and an approval show the whole job."""

import subprocess
import typing

import pytest
from pydantic import BaseModel, create_model

from ppsvm_common.data.columns import Column
from ppsvm_common.study.job import Query, Scoring, Training
from ppsvm_party.policy.audit_log import AuditLog
from ppsvm_party.policy.job_text import options_text, task_options
from ppsvm_party.site import Site
from tests.support.enrolled import Enrolled, halves, ok
from tests.support.studies import PPSVM, LocalStudy, patients

TRAINING = Training(
    disclose="model",
    options={},
    scale="standard",
    columns=[Column(name="a", header="a", kind="number", holders=(0,))],
    selection={},
    rho=0.5,
    min_rows=10,
    min_rows_per_weight=4,
)
SCORING = Scoring(client=0, query=Query(id="0" * 16, model="1" * 16, rows=5))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return Site.open(LocalStudy(tmp_path_factory.mktemp("study"), patients(40), parties=2).parties[0])


def variants(value):
    """Yield copies of a record, each with another value in one field, at any depth."""
    if isinstance(value, BaseModel):
        for name, field in value:
            yield from (value.model_copy(update={name: other}) for other in variants(field))
    elif isinstance(value, tuple) and value:
        yield from ((other, *value[1:]) for other in variants(value[0]))
    else:
        yield (1,) if value == () else "other" if isinstance(value, str) else (value or 0) + 1


def fields_within(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return sum(fields_within(field.annotation) or 1 for field in annotation.model_fields.values())
    return sum(map(fields_within, typing.get_args(annotation)))


@pytest.mark.filterwarnings("ignore:Pydantic serializer")
@pytest.mark.parametrize("task", [TRAINING, SCORING], ids=["training", "scoring"])
def test_a_change_to_any_field_shows(site, task):
    texts = {options_text(task_options(each, site)) for each in (task, *variants(task))}
    assert len(texts) == 1 + fields_within(type(task))


def test_a_field_that_is_added_later_shows(site):
    def grown(record, added, **fields):
        schema = create_model("Grown", __base__=type(record), added=(str, added))
        return schema(**dict(record) | fields)

    columns = (grown(TRAINING.columns[0], "in a column"),)
    task = grown(TRAINING, "in the task", options=grown(TRAINING.options, "in the options"), columns=columns)
    text = options_text(task_options(task, site))
    assert all(f'"in {where}"' in text for where in ("a column", "the task", "the options"))


def test_the_owner_reads_every_option_and_a_name_stays_text(tmp_path):
    name = 'x" tol=1\x1b[2J\u202e'
    table = patients().assign(**{name: [1, 2] * 200})
    study = Enrolled(tmp_path, halves(table))
    flags = ["--disclose", "kernel", "--kernel", "poly", "--degree", 2, "--coef0", 1.5, "--gamma", 0.25, "--tol", 0.01]
    flags += ["--class-weight", "good=0.001", "--categorical", name, "--folds", 3]
    with study.serving():
        assert study.train("--disclose", "kernel").code == 0
    table[1:200].to_csv(tmp_path / "north-0.csv", index=False)
    with study.serving():
        assert study.train(*flags).code == 3
    for command in ["log"], ["approve", "--show"]:
        shown = ok("party", *command, study.parties[1]).out
        for option in "degree=2", "coef0=1.5", "gamma=0.25", "tol=0.01", 'class_weight={"good": 0.001}', "folds=3":
            assert option in shown
        categories = '"holders": ["north", "south"], "read_as": "category", "names": ["ward", '
        assert categories + r'"x\" tol=1\u001b[2J\u202e"]' in shown and shown.replace("\n", "").isprintable()


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_reader_that_leaves_early_gets_no_traceback(site, flags):
    for _ in range(100):
        AuditLog(site.folder).append("asked", task="more than a pipe holds " * 100)
    line = [*PPSVM, "party", "log", site.folder, *flags]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as command:
        assert command.stdout.read(10)
        command.stdout.close()
        assert (command.stderr.read(), command.wait()) == (b"", 141)
