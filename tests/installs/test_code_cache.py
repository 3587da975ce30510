"""A copy of the package is upgraded, and its cache is harmed. Its loops must always be those of its source."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ppsvm_common

# The loop takes a constant from a module that it does not itself import, as the product's loops take their tile sizes.
MODULES = {
    "size": "SIZE = 6\n",
    "tile": "from ppsvm_common import (\n    limits,\n    size,\n)\n\nCELLS = 2 * size.SIZE\n",
    "loop": "from ppsvm_common.arrays import compiled\nfrom ppsvm_common.tile import CELLS\n\n"
    "@compiled()\ndef cells(tiles):\n    return tiles * CELLS\n",
}
# Each line of input is run in a fork, which has numba started and nothing of ppsvm loaded.
FORKS = """
import os, resource, sys, traceback, numba
numba.njit(lambda: 0)()
for line in sys.stdin:
    if not os.fork():
        try:
            exec(line)
            from ppsvm_common.loop import cells
            print(cells(10), "loaded" if cells.stats.cache_hits else "compiled", flush=True)
        except BaseException:
            print(repr(traceback.format_exc()), flush=True)
        os._exit(0)
    os.wait()
"""
FULL_DISK = "resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"


class Installation:
    def __init__(self, root, forks):
        self.package, self.temporary, self.forks = root / "ppsvm_common", root / "tmp", forks
        self.temporary.mkdir()
        shutil.copytree(Path(ppsvm_common.__file__).parent, self.package, ignore=shutil.ignore_patterns("__pycache__"))
        for name, source in MODULES.items():
            self.write(name, source)

    def write(self, module, source):
        (self.package / f"{module}.py").write_text(source)

    def run(self, first="pass"):
        where = f"sys.path.insert(0, {str(self.package.parent)!r}); tempfile.tempdir = {str(self.temporary)!r}"
        print(f"import tempfile; {where}; {first}", file=self.forks.stdin, flush=True)
        return self.forks.stdout.readline().strip()

    def entries(self):
        return list(self.package.parent.rglob("*.nbc"))


@pytest.fixture(scope="module")
def forks():
    """As a user with no home. A file stands in for a folder that cannot be written, since root can write any."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    env |= {"XDG_CACHE_HOME": os.devnull, "OPENBLAS_NUM_THREADS": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-B", "-c", FORKS], env=env, **pipes) as process:
        yield process


@pytest.fixture
def installed(tmp_path, forks):
    return Installation(tmp_path, forks)


def test_only_a_change_that_the_loop_depends_on_compiles_it_again(installed):
    assert installed.run() == "120 compiled"
    installed.write("text", "")
    assert installed.run() == "120 loaded"
    installed.write("size", "SIZE = 4\n")
    assert [installed.run(), installed.run()] == ["80 compiled", "80 loaded"]
    assert len(installed.entries()) == 1


def test_a_process_that_outlives_an_upgrade_saves_no_old_code_as_new(installed):
    upgrade = "import pathlib, time; from ppsvm_common import size; time.sleep(0.02); "
    assert installed.run(upgrade + "pathlib.Path(size.__file__).write_text('SIZE = 4')") == "120 compiled"
    assert installed.run() == "80 compiled"


@pytest.mark.parametrize(
    "harm",
    [lambda whole: b"", lambda whole: whole[:-100], lambda whole: whole.replace(b"\x7fELF", b"\x7fELG")],
    ids=["emptied", "cut", "changed"],
)
def test_a_damaged_entry_is_a_miss_and_heals(installed, harm):
    installed.run()
    (entry,) = installed.entries()
    entry.write_bytes(harm(entry.read_bytes()))
    assert [installed.run(), installed.run()] == ["120 compiled", "120 loaded"]


def test_an_upgrade_on_a_full_disk_brings_no_old_code_back(installed):
    installed.run()
    installed.write("size", "SIZE = 4\n")
    results = [installed.run(FULL_DISK), installed.run(FULL_DISK), installed.run(), installed.run()]
    assert results == ["80 compiled"] * 3 + ["80 loaded"]


def test_an_entry_that_can_be_neither_read_nor_replaced_is_a_miss(installed):
    installed.run()
    (entry,) = installed.entries()
    entry.unlink()
    entry.mkdir()
    assert installed.run() == "120 compiled"


def test_a_read_only_installation_caches_in_a_temporary_folder_that_is_the_users_alone(installed):
    (installed.package / "__pycache__").touch()
    assert [installed.run(), installed.run()] == ["120 compiled", "120 loaded"]
    (folder,) = installed.temporary.iterdir()
    assert folder.stat().st_mode & 0o777 == 0o700
    folder.chmod(0o777)
    assert installed.run() == "120 compiled"
    folder.chmod(0o700)
    folder.symlink_to(folder.rename(folder.with_name("elsewhere")))
    assert installed.run() == "120 compiled"


def test_a_folder_that_another_user_made_for_this_one_is_not_used(installed):
    (installed.package / "__pycache__").touch()
    another = f"os.geteuid = lambda: {os.geteuid() + 1}"
    assert installed.run(another) == "120 compiled" and not installed.entries()
