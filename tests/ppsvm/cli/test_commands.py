import json
import os
import subprocess
import sys

import pandas as pd
import pytest

import ppsvm
from ppsvm.cli import build_parser
from tests.support.studies import patients, run, run_process


def commands(parser=None, path=()):
    for action in (parser or build_parser())._actions:
        if isinstance(action.choices, dict):
            for name, child in action.choices.items():
                yield (*path, name), child
                yield from commands(child, (*path, name))


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("cli") / "patients.csv"
    patients(300).to_csv(path, index=False)
    return path


def test_the_demo_shows_each_site_both_modes_and_the_pooled_table(tmp_path):
    results = {line["who"]: line for line in run_process("demo", "--json", cwd=tmp_path).json["results"]}
    together = [results[f"together, --disclose {mode}"] for mode in ("model", "kernel")]
    assert [line["rows"] for line in together] == [sum(results[f"party-{n} alone"]["rows"] for n in (1, 2, 3))] * 2
    assert together[1]["accuracy"] == results["pooled, no privacy"]["accuracy"]
    assert together[0]["accuracy"] > together[1]["accuracy"] - 0.02 > 0.9
    assert not list(tmp_path.iterdir())


def test_help_imports_nothing_heavy():
    code = "import sys, ppsvm.cli; ppsvm.cli.build_parser(); print({'numpy', 'grpc', 'pydantic'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_the_manual_names_every_command_and_flag(pytestconfig):
    manual = (pytestconfig.rootpath / "docs" / "cli.md").read_text()
    for path, parser in commands():
        assert parser.format_help()
        assert " ".join(path) in manual
        flags = {flag for action in parser._actions for flag in action.option_strings} - {"-h"}
        assert not [flag for flag in flags if flag not in manual], path


def test_fit_writes_a_model_that_predict_reads(table, tmp_path):
    model, first, second = (tmp_path / name for name in ("model", "first.csv", "second.csv"))
    result = run("fit", table, "--label", "label", "--model", model, "--scores", first, "--json").json
    assert (result["rows"], result["bytes"], result["rounds"], result["converged"]) == (300, 0, 0, True)
    assert run("predict", model, table, "--scores", second, "--json").json["accuracy"] == result["training_accuracy"]
    scores = pd.read_csv(first)
    assert scores.equals(pd.read_csv(second))
    assert ((scores.score > 0) == (scores.prediction == "good")).all()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--label", "lable"], 'Did you mean "label"'),
        (["--C", "-1"], "C: "),
        (["--kernel", "sigmoid"], "needs --disclose kernel"),
        (["--type", "nu-svc"], "needs --disclose kernel"),
        (["--solver", "decomposition"], "needs --disclose kernel"),
        (["--parties", "1"], "parties: "),
        (["--group", "x=fair", "--group", "x=good"], "same name"),
    ],
)
def test_bad_flags_exit_2_and_name_the_cause(table, flags, cause):
    result = run("simulate", table, "--label", "label", "--split", "vertical", "--json", *flags)
    assert result.code == json.loads(result.out)["exit_code"] == 2
    assert cause in result.err


def test_a_result_never_replaces_the_table(table):
    before = table.read_bytes()
    assert run("fit", table, "--label", "label", "--scores", table).code == 2
    assert table.read_bytes() == before


def test_simulate_grants_and_prints_the_consent_for_a_wide_linear_model(tmp_path):
    patients(30).to_csv(tmp_path / "few.csv", index=False)
    command = ["simulate", tmp_path / "few.csv", "--label", "label", "--split", "vertical", "--parties", 2]
    granted = run(*command, "--kernel", "linear")
    assert granted.code == 0 and "min_rows_per_weight is 0" in granted.err
    assert run(*command, "--kernel", "linear", "--min-rows-per-weight", 4).code == 3


def test_an_output_follows_a_link_and_keeps_its_mode(table, tmp_path):
    (target := tmp_path / "scores.csv").touch(0o600)
    (link := tmp_path / "latest.csv").symlink_to(target)
    assert run("fit", table, "--label", "label", "--scores", link).code == 0
    assert link.is_symlink() and len(pd.read_csv(target)) == 300 and target.stat().st_mode & 0o777 == 0o600


def test_a_pipe_is_not_replaced(table, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    refused = run("fit", table, "--label", "label", "--scores", pipe)
    assert refused.code == 2 and "a device or a pipe" in refused.err
    with pytest.raises(ppsvm.BadInput, match="a device or a pipe"):
        ppsvm.fit(table, "label").save(pipe)
    assert pipe.is_fifo()
