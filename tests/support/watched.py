"""Small jobs, and ways to look at what they leave."""

import asyncio
import time

from ppsvm_common.study.config import CONFIG_FILE
from ppsvm_coordinator.jobs import train
from ppsvm_coordinator.protocol.session import Watch
from ppsvm_party.config import PartyConfig
from tests.support.small_jobs import JOBS


def configure(party, **settings):
    PartyConfig.read_toml(party / CONFIG_FILE).model_copy(update=settings).write_toml(party / CONFIG_FILE)


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def dial_at(study, party, address):
    """Change where the coordinator looks for a party."""
    terms = study.membership.study
    parties = list(terms.parties)
    parties[party] = parties[party].model_copy(update={"address": address})
    terms.model_copy(update={"parties": tuple(parties)}).write_toml(study.coordinator / "study.toml")


def train_watched(study, job="weights", **watch):
    return asyncio.run(asyncio.wait_for(train(study.membership, JOBS[job], Watch(**watch)), 60))


def once_in(step, action):
    """A `progress` callback that acts when the step first begins."""
    pending = [action]
    return lambda stage, _: stage == step and pending and pending.pop()()


def models(folder):
    return sorted(path.name for path in folder.glob("models/*.ppsvm"))
