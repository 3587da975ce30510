import argparse
import json
import os
import re

import pandas as pd
import pytest

import ppsvm
from ppsvm.api.options import Options
from ppsvm.cli import COMMANDS, PROGRAM
from ppsvm_common.data.columns import ColumnOptions
from ppsvm_common.options import SvmOptions
from ppsvm_common.svm.selection import Selection
from tests.support.studies import patients, run, run_process


def parser_of(command):
    parser = PROGRAM.parser_for(command.split())
    for word in command.split():
        (parser,) = (action.choices[word] for action in parser._actions if isinstance(action.choices, dict))
    return parser


def flags_of(command):
    shown = [action for action in parser_of(command)._actions if action.help != argparse.SUPPRESS]
    return {flag for action in shown for flag in action.option_strings} - {"-h", "--help"}


def flags_in(text):
    return set(re.findall(r"--[A-Za-z][\w-]*", text))


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("cli") / "patients.csv"
    patients(300).to_csv(path, index=False)
    return path


def test_the_demo_shows_each_site_each_mode_and_the_pooled_table(tmp_path):
    results = {line["who"]: line for line in run_process("demo", "--json", cwd=tmp_path).json["results"]}
    together = [results[f"together, --disclose {mode}"] for mode in ("model", "exact-model", "kernel")]
    assert [line["rows"] for line in together] == [sum(results[f"party-{n} alone"]["rows"] for n in (1, 2, 3))] * 3
    private, exact, kernel = together
    assert kernel["accuracy"] == results["pooled, no privacy"]["accuracy"]
    assert exact["accuracy"] > kernel["accuracy"] - 0.02 > 0.9
    assert [line for line in results.values() if line["privacy"]] == [private]
    assert 0 < private["privacy"]["epsilon"] <= 18 and private["privacy"]["delta"] == 1e-6
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", COMMANDS)
def test_help_explains_the_command_and_each_of_its_arguments(command):
    parser = parser_of(command)
    assert parser.format_help().startswith(f"usage: ppsvm {command} ")
    assert flags_of(command) <= flags_in(parser.format_help())
    assert not [action.dest for action in parser._actions if not action.help]


@pytest.mark.parametrize("command", COMMANDS)
def test_the_manual_lists_each_flag_with_its_own_command(command, pytestconfig):
    """A flag counts in the command's row of a table, or under a text that names the command before any table."""
    manual = (pytestconfig.rootpath / "docs" / "cli.md").read_text()
    named = re.compile(f"`{command}[ `]")
    rows = [line for line in manual.splitlines() if line.startswith("|") and named.search(line.split("|")[1])]
    assert rows
    tables = re.findall(r"((?:^[^|\n].*\n|^\n)+)(\| flag \|.*\n(?:\|.*\n)+)", manual, re.MULTILINE)
    for text, table in tables:
        introduction = re.split(r"^#+ ", text, flags=re.MULTILINE)[-1] if "\n#" in text else text.splitlines()[-2]
        rows += table.splitlines() if named.search(introduction) else []
    assert flags_of(command) - {"--json"} <= flags_in("\n".join(rows))


def test_the_keywords_the_schemas_and_the_flags_name_the_same_options():
    fields = {*SvmOptions.model_fields, *ColumnOptions.model_fields, *Selection.model_fields} - {"gamma_factors"}
    assert set(Options.__annotations__) == fields | {"dask", "dp_epsilon", "positive", "parties", "name"}
    assert {f"--{name.replace('_', '-')}" for name in Options.__annotations__} <= flags_of("tune")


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
        (["--parties", "1"], "--parties takes 2 to 64"),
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
    command += ["--disclose", "exact-model"]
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
