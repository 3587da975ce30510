"""A command whose reader has left, as in `ppsvm ... | true`."""

import os
import subprocess

import pytest

from tests.support.studies import PPSVM, LocalStudy, patients


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pipes")
    patients(120).to_csv(folder / "patients.csv", index=False)
    LocalStudy(folder / "study", patients(120), parties=2)
    return folder


def run_unread(folder, line, *closed, unbuffered=""):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        streams = {name: pipe if name in closed else subprocess.PIPE for name in ("stdout", "stderr")}
        environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
        return subprocess.run([*PPSVM, *line.split()], cwd=folder, env=environment, input=b"", timeout=300, **streams)


@pytest.mark.parametrize(
    ("line", "unbuffered"),
    [
        ("--help", ""),
        ("--version", ""),
        ("--version", "1"),
        ("fit patients.csv --label label --kernel linear", ""),
        ("fit patients.csv --label label --kernel linear", "1"),
        ("fit absent.csv --label label --json", ""),
        ("check study/party-1", ""),
        ("party serve study/party-1 --until-stdin-closes", ""),
    ],
)
def test_a_closed_standard_output_ends_a_command_quietly(folder, line, unbuffered):
    done = run_unread(folder, line, "stdout", unbuffered=unbuffered)
    assert done.returncode == 141 and b"BrokenPipe" not in done.stderr and b"crashed" not in done.stderr


@pytest.mark.parametrize(
    ("line", "code"),
    [("--wrong-flag", 2), ("fit absent.csv --label label", 2), ("party serve study/party-1 --until-stdin-closes", 0)],
)
def test_a_closed_standard_error_leaves_the_exit_code(folder, line, code):
    assert run_unread(folder, line, "stderr").returncode == code


def test_a_job_whose_notices_nobody_reads_still_saves_its_model(folder):
    line = "fit patients.csv --label label --kernel linear --model"
    heard = run_unread(folder, f"{line} heard.model")
    unheard = run_unread(folder, f"{line} unheard.model", "stderr")
    assert b"note: " in heard.stderr and unheard.returncode == 0 and b"unheard.model" in unheard.stdout
    assert run_unread(folder, f"{line} unread.model", "stdout", "stderr").returncode == 141
    assert (folder / "unread.model").exists()
