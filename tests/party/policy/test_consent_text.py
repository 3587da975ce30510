"""The consent text promises what the party's own policy gives, and lists nothing that it would refuse."""

import itertools
from types import SimpleNamespace
from typing import get_args

import pytest

from ppsvm_common.options import SvmOptions
from ppsvm_common.study.disclosures import Disclosure, disclosed_by, traits_of
from ppsvm_common.study.job import Goal, Mode
from ppsvm_common.study.policy import Policy
from ppsvm_party.policy.consent_text import consent_text

MODES = get_args(Mode)


def text_for(partition="horizontal", parties=2, host=None, **policy):
    study = SimpleNamespace(partition=partition, parties=range(parties), hosted_by=host)
    return "\n".join(consent_text(study, Policy(**policy)))


def listed_in(text):
    return {entry for entry in Disclosure if entry.sentence in text}


@pytest.mark.parametrize("partition", ["horizontal", "vertical", "arbitrary"])
@pytest.mark.parametrize("allow", MODES)
def test_it_lists_just_what_the_allowed_jobs_can_disclose(partition, allow):
    tasks = [None, *(SvmOptions(kernel=kernel) for kernel in ("linear", "rbf", "poly"))]
    jobs = itertools.product(MODES[: MODES.index(allow) + 1], tasks)
    traits = [traits_of(partition, mode, task, bool(task), goal) for mode, task in jobs for goal in get_args(Goal)]
    possible = {entry for each in traits for entry in disclosed_by(each)}
    assert listed_in(text_for(partition, allow=allow)) == possible


@pytest.mark.parametrize("allow", MODES)
def test_each_mode_has_its_own_warnings(allow):
    text = text_for(allow=allow, dp_epsilon=2.5, dp_delta=1e-8)
    assert "dp_epsilon = 2.5 and dp_delta = 1e-08" in text and "30 is a weak bound for the worst case" in text
    for warning in "CAN SHOW ROWS", "by subtraction the other party", "ppsvm party approve", "none in an exact job":
        assert (warning in text) == (allow != "model")
    assert ("REBUILD" in text) == (allow == "kernel")


def test_only_a_horizontal_study_bears_a_coordinator_that_colludes():
    assert "at most one party" in text_for("horizontal", 3) and "overlap and have" not in text_for("horizontal")
    assert "colludes with no party" in text_for("vertical") and "in the overlap and have a label" in text_for(
        "vertical"
    )


def test_a_hosted_study_names_its_host_and_promises_only_default_jobs():
    text = text_for(parties=4, host="north", allow="kernel")
    assert "HOSTED BY north" in text and "up to 3 times" in text and "CAN SHOW ROWS" not in text
    assert listed_in(text) == listed_in(text_for(max_queries=0))
    assert "further parties" not in text_for(parties=2, host="north")


def test_it_follows_the_rest_of_the_policy():
    assert "ppsvm party approve" not in text_for(allow="kernel", auto_approve=True)
    assert "Scores served" in text_for() and "Scores served" not in text_for(max_queries=0)
    assert Disclosure.SCORES not in listed_in(text_for(max_queries=0))
    refusing = text_for(dp_epsilon=0)
    assert "differentially private" not in refusing and Disclosure.GRADIENT not in listed_in(refusing)
