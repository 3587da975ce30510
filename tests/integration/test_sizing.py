"""Jobs are sized before they run: dry runs, each member's limits, and results that could not be written."""

import contextlib
import json
import re
import shutil
import time
from unittest import mock

import numpy as np
import pytest

import ppsvm
from ppsvm_common import limits
from ppsvm_common.data.encoding import Encoding, NumberColumn, Summary, TextColumn
from ppsvm_common.errors import Refused
from ppsvm_common.sums.queries import Charge, Encode, Folds, Gradient, Magnitudes, Spread
from ppsvm_coordinator import sizing
from ppsvm_party.config import PartyConfig
from ppsvm_party.policy.audit_log import AuditLog
from tests.support.asking import ask, map_to_constants
from tests.support.private_studies import LINEAR, blobs
from tests.support.studies import ENDLESS, LocalStudy, patients, run, run_process

PAID = Charge(rho=0.5, purpose="model")


def served(folder, frame, partition):
    study = LocalStudy(folder, frame, partition, 2, dp_epsilon=ENDLESS, auto_approve=True)
    with study.serving() as study.services:
        yield study


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    yield from served(tmp_path_factory.mktemp("rows"), patients(20_000), "horizontal")


@pytest.fixture(scope="module")
def vertical(tmp_path_factory):
    yield from served(tmp_path_factory.mktemp("columns"), blobs(1500, apart=2.0), "vertical")


@contextlib.contextmanager
def limited(study, **settings):
    """Change the last party's party.toml."""
    path = study.parties[-1] / "party.toml"
    before = PartyConfig.read_toml(path)
    before.model_copy(update=settings).write_toml(path)
    try:
        yield
    finally:
        before.write_toml(path)


def spent(study):
    return [run("party", "budget", folder, "--json").json["spent_rho"] for folder in study.parties]


def jobs(study):
    return sum(event["event"] == "asked" for folder in study.parties for event in AuditLog(folder).read().events)


@pytest.mark.parametrize(
    "flags",
    [LINEAR, [*LINEAR, "--folds", 3], [*LINEAR, "--disclose", "kernel"], [*LINEAR, "--disclose", "exact-model"]],
    ids=str,
)
def test_a_dry_run_opens_nothing_and_foretells_the_job(vertical, flags):
    before = jobs(vertical), spent(vertical)
    forecast = vertical.train(*flags, "--dry-run").json
    assert (jobs(vertical), spent(vertical)) == before and not forecast["refusals"]
    done = vertical.train(*flags).json
    # The solver's steps are a guess, and all else follows from the shape.
    assert forecast["bytes"] == pytest.approx(done["bytes"], rel=0.6 if "exact-model" in flags else 0.15)
    assert forecast["rounds"] == pytest.approx(done["rounds"], rel=0.6 if "exact-model" in flags else 0.15)
    if done["privacy"]:
        assert done["privacy"]["epsilon"] <= forecast["privacy"]["epsilon"]
    else:
        assert forecast["privacy"] is None


def test_every_command_has_a_dry_run_and_so_has_python(study):
    model, folder = study.train(*LINEAR).json["model"], study.coordinator
    before, api = (jobs(study), spent(study)), ppsvm.Study(folder)
    for command, subject in ("tune", None), ("describe", None), ("evaluate", model), ("compare", "party-1"):
        places = [subject, folder] if command == "evaluate" else [folder, *filter(None, [subject])]
        shown = run(command, *places, "--dry-run", "--json").json
        forecast = api.dry_run(command, ppsvm.load_model(model) if command == "evaluate" else subject)
        assert shown == forecast.as_json() and forecast.privacy and forecast.bytes > 0
        assert forecast.memory.keys() == {"party-1", "party-2", "coordinator"}
    assert (jobs(study), spent(study)) == before
    text = run("train", folder, "--disclose", "exact-model", "--dry-run").out
    assert 'Assumed: 10 levels in each of "ward"' in text and "Assumed: the solver takes" in text
    api.describe()
    assert api.dry_run("describe").privacy is None and api.dry_run("describe", again=True).privacy


@pytest.mark.parametrize(("setting", "limit"), [("max_memory_gb", 0.3), ("max_traffic_gb", 0.0003)])
def test_a_refusal_has_the_figure_and_the_flag_and_its_advice_works(study, setting, limit):
    flags, before = [*LINEAR, "--folds", 100], (jobs(study), spent(study))
    with limited(study, **{setting: limit}):
        dry, refused = study.train(*flags, "--dry-run"), study.train(*flags)
        assert (dry.code, refused.code) == (3, 3) and (jobs(study), spent(study)) == before
        assert re.search(
            rf"party-2: .* about [\d.]+ MB of .* for --folds 100, and its {setting} is {limit}", refused.err
        )
        assert "--folds 100" in json.loads(dry.out)["refusals"][0]
        assert study.train(*LINEAR, "--holdout", 0.2).code == 0
    with limited(study, **{setting: float(re.findall(rf"consider {setting} = ([\d.]+)", refused.err)[0])}):
        assert study.train(*flags, "--dry-run").code == 0


def test_a_party_sizes_the_job_for_itself(study):
    before = spent(study)[-1]
    with limited(study, max_memory_gb=0.3), mock.patch.object(sizing, "check_party"):
        refused = study.train(*LINEAR, "--folds", 100)
    assert refused.code == 3 and "--folds 100" in refused.err and spent(study)[-1] == before


def test_a_limit_that_the_idle_daemon_passes_is_not_blamed_on_the_job(study):
    with limited(study, max_memory_gb=0.1):
        refused = study.train(*LINEAR)
    assert refused.code == 3 and "for its daemon and its tables" in refused.err and "charged" not in refused.err


def test_many_classes_are_refused_once_they_are_named(tmp_path):
    frame = blobs(12_000).assign(label=[f"k{row % 200}" for row in range(12_000)])
    study = LocalStudy(tmp_path, frame, parties=2, dp_epsilon=ENDLESS, max_memory_gb=0.29)
    with study.serving():
        refused = study.train(*LINEAR, "--dp-epsilon", 1000)
    assert refused.code == 3 and "party-1, party-2" in refused.err and "200 classes" in refused.err
    assert "stays charged" in refused.err
    events = AuditLog(study.parties[0]).read().events
    assert {event["purpose"] for event in events if "purpose" in event} == {"classes"}


async def many_levels(job):
    columns = [
        NumberColumn(name=column.name, present=1, mean=0, deviation=1)
        if column.kind == "number"
        else TextColumn(name=column.name, counts=dict.fromkeys(map(str, range(5000)), 1))
        for column in job.task.columns
    ]
    encoding = Encoding(rows=job.sums.rows, scale="standard", columns=tuple(columns))
    await job.sums.tell(Encode(summary=Summary(encoding=encoding, classes=("fair", "good"), class_counts=(1, 1))))


async def wide_features(job):
    await map_to_constants(job, np.zeros(4096))


async def many_models(job):
    await map_to_constants(job, np.zeros(2))
    weights, folds = np.zeros((2, 100, 1)), Folds(models=100)
    await job.sums.total(Gradient(rho=0.1, weights=weights, folds=folds, radius=1, class_weights=(1, 1)))


async def many_directions(job):
    await map_to_constants(job, np.zeros(1))
    await job.sums.total(Spread(rho=0.1, radius=1, directions=np.zeros((1, 2000))))


async def many_numbers(job):
    channel = job.sums._context.channels[-1]  # The party without a limit would read on, and find no query there.
    await channel.send("sums/query", np.zeros(1, np.uint8))
    await channel.send("sums/numbers", np.zeros(6_000_000, np.uint32))


@pytest.mark.parametrize("queries", [many_numbers, many_levels, wide_features, many_models, many_directions])
def test_queries_beyond_what_the_job_stated_are_sized_too(study, queries):
    async def script(job):
        await job.sums.tell(PAID)
        await queries(job)
        await job.sums.total(Magnitudes(rho=0.1, columns=(0,)))

    with limited(study, max_memory_gb=0.295), pytest.raises(Refused, match=r"party-2.* max_memory_gb is 0.295"):
        ask(study, script)


def test_the_bytes_that_really_pass_are_counted(study):
    passed = []

    async def script(job):
        await job.sums.tell(PAID)
        for _ in range(100):
            await job.sums.total(Magnitudes(rho=0.001, columns=(0,) * 100))

    with limited(study, max_traffic_gb=0.001), pytest.raises(Refused, match=r"reached its max_traffic_gb = 0.001"):
        ask(study, script, observer=lambda party, _way, _tag, array: party == "party-2" and passed.append(array.nbytes))
    assert sum(passed) == pytest.approx(1e6, abs=max(passed) + 20_000)


def test_open_jobs_share_the_memory(study):
    flags = [*LINEAR, "--disclose", "kernel"]

    async def script(job):
        await job.sums.tell(PAID)
        await many_models(job)
        return study.train(*flags)

    with limited(study, max_memory_gb=0.33):
        beside = ask(study, script)
        assert beside.code == 3 and "it is busy" in beside.err
        while study.services[-1].admitted:  # Until the party has seen the first job end.
            time.sleep(0.01)
        assert study.train(*flags).code == 0


@pytest.mark.parametrize(
    ("command", "folder"), [("train", "models"), ("train", "figures"), ("describe", "descriptions")]
)
def test_a_folder_that_cannot_be_written_costs_no_budget(study, tmp_path, command, folder):
    copy, before = tmp_path / "coordinator", spent(study)
    shutil.copytree(study.coordinator, copy, ignore=shutil.ignore_patterns(folder))
    (copy / folder).symlink_to("/proc")  # Not even root can write there.
    result = run(command, copy)
    assert result.code == 2 and f"cannot write to {copy / folder}" in result.err and spent(study) == before


def test_nor_does_an_output_that_cannot_be_written(study):
    before, result = spent(study), study.train("--model", "/proc/new/model.ppsvm")
    assert result.code == 2 and "cannot write /proc/new/model.ppsvm" in result.err and spent(study) == before


def test_fit_refuses_a_table_that_encodes_past_its_cap(tmp_path):
    blobs(40_000).assign(ward=[f"w{row % 4000}" for row in range(40_000)]).to_csv(tmp_path / "t.csv", index=False)
    capped = ["prlimit", f"--as={4 * 10**9}"]  # Not `preexec_fn`: its fork can abort beside gRPC's threads.
    result = run_process("fit", tmp_path / "t.csv", "--label", "label", "--keep", "ward", launcher=capped)
    assert result.code == 2 and '4,000 of them from "ward"' in result.err and "room for 1.9 GB" in result.err


def test_the_coordinator_and_simulate_refuse_what_their_machine_cannot_hold(study, tmp_path, monkeypatch):
    blobs().to_csv(tmp_path / "t.csv", index=False)
    with limited(study, max_memory_gb=9.0), mock.patch.object(sizing, "usable_memory", return_value=0.28e9):
        assert "of memory at the coordinator" in study.train("--disclose", "kernel").err
    monkeypatch.setenv("PPSVM_MEMORY_GB", "2")
    result = run("simulate", tmp_path / "t.csv", "--label", "label", "--split", "horizontal", "--parties", 64)
    assert result.code == 2 and "over all members, mostly for its 64 parties" in result.err


@pytest.mark.parametrize(
    ("line", "file"), [("0::/a/b", "a/memory.max"), ("4:memory:/a/b", "memory/memory.limit_in_bytes")]
)
def test_the_default_follows_a_cgroup(tmp_path, monkeypatch, line, file):
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "memory").mkdir()
    for name, text in {"own": f"3:cpu:/c\n{line}\n", "a/b/memory.max": "max\n", file: "800000000\n"}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(limits, "_CGROUPS", tmp_path)
    monkeypatch.setattr(limits, "_OWN_CGROUPS", tmp_path / "own")
    assert PartyConfig().policy().max_memory_gb == pytest.approx(0.6)


HUNDRED = ",".join(map(str, range(1, 101)))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--parties", 65], "--parties takes 2 to 64, not 65"),
        (["--folds", 101], "--folds takes 2 to 100, not 101"),
        (["--C", f"{HUNDRED},101"], "--C takes at most 100 values, not 101"),
        (["--C", HUNDRED, "--gamma", HUNDRED, "--folds", 100], "make 1,000,000 fits; the limit is 100,000"),
    ],
)
def test_a_stated_limit_is_named_by_its_flag(tmp_path, flags, words):
    blobs(100).to_csv(tmp_path / "t.csv", index=False)
    result = run("tune", tmp_path / "t.csv", "--label", "label", "--split", "horizontal", *flags)
    assert result.code == 2 and words in result.err
