"""A stored digest covers listed fields, so a schema may grow. Whoever adds a field must decide whether it counts."""

import json
import typing
import zipfile

import pytest
from pydantic import BaseModel, create_model

from ppsvm_common.study.config import StudyConfig
from ppsvm_common.study.job import Training
from ppsvm_party.policy.differencing import Release
from ppsvm_party.policy.digests import DIGESTED, digest, digested_text
from tests.stored.files import STUDIES, V1

# What `StudyConfig.terms` covers.
IN_TERMS = {
    "StudyConfig": "name partition id_column label label_groups coordinator parties",
    "Member": "name certificate",
    "Party": "name certificate",
}
# Fields that are in no digest of version 1, each with its reason.
EXCLUDED = {
    "StudyConfig.version": "It tells of the file, not of what was agreed.",
    "Party.address": "It may differ between copies.",
}
# As 2a576af wrote it for hashing, with the numbers and text that JSON can spell in several ways.
TASK = (
    '{"kind":"training","disclose":"kernel","options":{"solver":"decomposition","type":"c-svc","kernel":"rbf",'
    '"C":1e+20,"gamma":1e-7,"degree":3,"coef0":0.0,"nu":0.5,"epsilon":0.1,"tol":0.00001,'
    '"class_weight":{"süd":2.0,"a\\"b":0.5},"working_set":"two-level","surrogate_route":"newton"},"scale":"none",'
    '"columns":[{"name":"north:âge","header":"âge","kind":"number","holders":[0,1]}],"weight":"w",'
    '"selection":{"C":[0.1,10.0],"gamma":["auto",0.5],"gamma_factors":[],"folds":null,"holdout":0.25,"seed":0,'
    '"metric":"auc","probability":false},"min_rows":10,"min_rows_per_weight":4.0}'
)


def fields_within(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield f"{annotation.__name__}.{name}"
            yield from fields_within(field.annotation)
    for part in typing.get_args(annotation):
        yield from fields_within(part)


def grown(value):
    """The same record, as if every schema in it had gained a field."""
    if isinstance(value, BaseModel):
        schema = create_model(type(value).__name__, __base__=type(value), added=(int, 7))
        return schema.model_construct(**{name: grown(each) for name, each in value})
    if isinstance(value, dict):
        return {key: grown(each) for key, each in value.items()}
    return tuple(map(grown, value)) if isinstance(value, tuple) else value


def test_every_field_is_digested_or_excluded():
    listed = {f"{schema}.{name}" for schema, names in (DIGESTED | IN_TERMS).items() for name in names.split()}
    assert {field for root in (Training, Release, StudyConfig) for field in fields_within(root)} == listed | set(
        EXCLUDED
    )


def test_a_task_keeps_its_text():
    task = Training.parse(TASK, "the task")
    assert grown(task).options.added == 7
    assert digested_text(task) == digested_text(grown(task)) == TASK


@pytest.mark.parametrize("split", STUDIES)
def test_a_release_keeps_its_name(split):
    with zipfile.ZipFile(V1 / split / "north/ledger.zip") as ledger:
        stored = {name: ledger.read(name) for name in ledger.namelist() if name.startswith("release-")}
    assert len(stored) > 5
    for name, text in stored.items():
        release = Release.parse(json.loads(text)["release"], name)
        assert {f"release-{digest(digested_text(each))}.json" for each in (release, grown(release))} == {name}


@pytest.mark.parametrize("split", STUDIES)
def test_a_study_that_gains_fields_keeps_its_fingerprint(split):
    study = StudyConfig.read_toml(V1 / split / "coordinator/study.toml")
    assert grown(study).fingerprint() == STUDIES[split]["fingerprint"]
