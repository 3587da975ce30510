"""On an emulated Windows, the local commands give what they give here, and the rest say what they need."""

import contextlib
import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support.enrolled import ok
from tests.support.studies import LocalStudy, patients

NEEDS_LINUX = "error: A study's daemons, keys and folders need Linux. On Windows, run this in WSL."
# One process runs every line, since each would take a second to start.
EACH_LINE = """
import contextlib, io, json, sys
from ppsvm.cli import main
results = {}
for line in sys.argv[2:]:
    sys.argv[1:] = line.split()
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        try:
            main()
        except SystemExit as exit:
            results[line] = exit.code, out.getvalue(), err.getvalue()
print(json.dumps(results))
"""
LOCAL = [
    "--help",
    "--version",
    "fit ../t.csv --label label --kernel linear --folds 3 --model fitted.ppsvm --scores fitted.csv",
    "tune ../t.csv --label label --C 1,2 --gamma 0.1 --folds 2 --scores tuned.csv",
    "predict ../m.ppsvm ../t.csv --scores scores.csv",
    "predict ../m.ppsvm ../t.sav --scores scores.csv",
    "evaluate ../m.ppsvm ../t.csv",
    "weights ../m.ppsvm",
    "report ../m.ppsvm --out report.html",
    "export ../m.ppsvm --format libsvm --out m.svm",
    "export ../m.ppsvm --format onnx --out m.onnx",
    "dictionary ../t.csv --label label --out dictionary.toml",
    "models ../s/party-1",
    "study show ../s/coordinator",
]
OF_A_STUDY = [
    "demo",
    "simulate t.csv --label label --split horizontal",
    "tune t.csv --label label --split horizontal",
    "audit t.csv --label label --split horizontal",
    "split t.csv --label label --split horizontal --out new",
    "party init new --table t.csv --address north.example.org:7443",
    "study create new north/north.card.toml south/south.card.toml --split horizontal --label label",
    "study join north s/coordinator/study.toml",
    "study add s/coordinator north/north.card.toml",
    "study replace s/coordinator north/north.card.toml",
    "study drop s/coordinator party-3",
    "evaluate m.ppsvm s/coordinator",
    "compare s/coordinator party-1",
    *(f"{name} s/coordinator" for name in ("train", "tune", "describe", "check")),
    *(f"study {name} s/coordinator" for name in ("renew", "answer", "serve")),
    *(f"{name} s/party-1" for name in ("check", "study renew")),
    *(f"party {name} s/party-1" for name in ("serve", "health", "log", "log --rotate", "budget --mend", "approve")),
]


def on_windows(folder, code, *arguments):
    command = [sys.executable, Path(__file__).with_name("as_on_windows.py"), code, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    import pyreadstat

    folder, frame = tmp_path_factory.mktemp("windows"), patients(200).replace("north", "Łódź")
    frame.to_csv(folder / "t.csv", index=False)
    pyreadstat.write_sav(frame, folder / "t.sav")
    LocalStudy(folder / "s", frame)
    with contextlib.chdir(folder):
        ok("fit", "t.csv", "--label", "label", "--kernel", "linear", "--model", "m.ppsvm")
        for name in "north", "south":
            ok("party", "init", name, "--table", "t.csv", "--address", f"{name}.example.org:7443")
    return folder


def test_the_local_commands_write_the_same_bytes(folder):
    for system in "windows", "linux":
        (folder / system).mkdir()
    results = json.loads(on_windows(folder / "windows", EACH_LINE, *LOCAL))
    assert {line: err for line, (code, _, err) in results.items() if code} == {}
    with contextlib.chdir(folder / "linux"):
        for line in LOCAL[2:]:
            printed = ok(*line.split()).out
            assert line.startswith(("fit", "tune")) or results[line][1] == printed  # Those two print their time.
    ours, theirs = contents(folder / "linux"), contents(folder / "windows")
    assert ours.keys() == theirs.keys()
    assert [name for name in ours if ours[name] != theirs[name]] == [Path("fitted.ppsvm")]  # It has an id and a date.


def test_every_other_command_names_linux_and_changes_nothing(folder):
    before = contents(folder)
    results = json.loads(on_windows(folder, EACH_LINE, *OF_A_STUDY))
    endings = {line: (code, err.splitlines()[-1:]) for line, (code, _, err) in results.items()}
    assert endings == dict.fromkeys(OF_A_STUDY, (2, [NEEDS_LINUX]))
    assert contents(folder) == before


def test_redirected_output_keeps_its_letters(folder):
    printed = on_windows(folder, "import sys, ppsvm.cli; del sys.argv[1]; ppsvm.cli.main()", "dictionary", "t.csv")
    assert "Łódź" in tomllib.loads(printed.decode())["columns"]["ward"]["levels"]


def test_python_fits_saves_and_loads_but_opens_no_study(folder, tmp_path):
    code = """
import os, sys, ppsvm, pytest
table, study = sys.argv[2:]
model = ppsvm.fit(table, "label", kernel="linear")
from ppsvm_coordinator.solvers import newton
assert newton._descend_compiled.stats.cache_hits  # The fixture has compiled it.
model.save("m.ppsvm")
assert (ppsvm.load_model("m.ppsvm").predict(table) == model.predict(table)).all()
with open("m.ppsvm"), pytest.raises(ppsvm.BadInput, match="open in another program"):
    model.save("m.ppsvm")
with pytest.raises(ppsvm.BadInput, match="WSL"):
    ppsvm.Study(study)
with pytest.raises(ppsvm.BadInput, match="WSL"), ppsvm.simulate(table, "label", split="horizontal"):
    pass
"""
    on_windows(tmp_path, code, folder / "t.csv", folder / "s/coordinator")
    assert [path.name for path in tmp_path.iterdir()] == ["m.ppsvm"]
