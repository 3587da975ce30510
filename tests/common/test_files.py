"""A draft lasts as long as its writer, and no longer."""

import fcntl
import os
import subprocess
import sys

import pytest

from ppsvm_common.files import atomic_write, sweep_drafts

WRITER = """
import pathlib, sys
from ppsvm_common.files import atomic_write
with atomic_write(pathlib.Path(sys.argv[1])) as file:
    file.write(b"whole")
    print(flush=True)
    input()
"""


def writing(path):
    writer = subprocess.Popen([sys.executable, "-c", WRITER, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert writer.stdout.readline()
    return writer


def test_only_a_dead_writers_draft_is_swept(tmp_path):
    with writing(tmp_path / "live") as live, writing(tmp_path / "dead") as dead:
        dead.kill()
        dead.wait()
        assert len(os.listdir(tmp_path)) == 2
        sweep_drafts(tmp_path)
        assert [name[:6] for name in os.listdir(tmp_path)] == [".live."]
        live.communicate(b"\n")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"live": b"whole"}


def test_writing_a_file_again_sweeps_its_own_drafts_and_nothing_else(tmp_path):
    with writing(tmp_path / "scores[1].csv") as dead:
        dead.kill()
    others = [".other.csv.0123abcd.tmp", ".scores[1].csv.mine.tmp"]
    for name in others:
        (tmp_path / name).touch()
    with atomic_write(tmp_path / "scores[1].csv"):
        pass
    assert sorted(os.listdir(tmp_path)) == [*others, "scores[1].csv"]


def test_a_sweep_between_the_making_and_the_locking_of_a_draft_loses_nothing(tmp_path, monkeypatch):
    flock, swept = fcntl.flock, []

    def sweep_first(handle, how):
        if how == fcntl.LOCK_EX and not swept:
            sweep_drafts(tmp_path)
            swept.append(os.listdir(tmp_path))
        flock(handle, how)

    monkeypatch.setattr(fcntl, "flock", sweep_first)
    with atomic_write(tmp_path / "model") as file:
        file.write(b"whole")
    assert swept == [[]] and (tmp_path / "model").read_bytes() == b"whole"


def test_a_file_system_without_locks_is_written_and_never_swept(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(37, "No locks available")

    monkeypatch.setattr(fcntl, "flock", refuse)
    with atomic_write(tmp_path / "model") as file:
        sweep_drafts(tmp_path)
        file.write(b"whole")
    assert (tmp_path / "model").read_bytes() == b"whole"


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: path.symlink_to("kept")])
def test_what_is_only_named_like_a_draft_stays(tmp_path, make):
    (tmp_path / "kept").touch()
    make(tmp_path / ".model.0123abcd.tmp")
    sweep_drafts(tmp_path)
    assert len(os.listdir(tmp_path)) == 2
