"""A stored digest covers listed fields, so a schema may grow. Whoever adds a field must decide whether it counts."""

import typing

import pytest
from pydantic import BaseModel, create_model

from ppsvm_common.dictionary.entries import Dictionary
from ppsvm_common.study.config import StudyConfig
from tests.stored.files import STUDIES, V1

# What `StudyConfig.terms` covers.
IN_TERMS = {
    "StudyConfig": "name partition id_column label label_groups hosted_by coordinator parties",
    "Member": "name certificate",
    "Party": "name certificate",
}
# Fields that are in no digest of version 1, each with its reason.
EXCLUDED = {
    "StudyConfig.version": "It tells of the file, not of what was agreed.",
    "Member.address": "It may differ between copies.",
    "Party.address": "It may differ between copies.",
}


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
    listed = {f"{schema}.{name}" for schema, names in IN_TERMS.items() for name in names.split()}
    whole = {"StudyConfig.dictionary", *fields_within(Dictionary)}  # All that a dictionary states is digested.
    assert set(fields_within(StudyConfig)) == listed | whole | set(EXCLUDED)


@pytest.mark.parametrize("split", STUDIES)
def test_a_study_that_gains_fields_keeps_its_fingerprint(split):
    study = StudyConfig.read_toml(V1 / split / "coordinator/study.toml")
    assert grown(study).fingerprint() == STUDIES[split]["fingerprint"]
