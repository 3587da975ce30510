"""A PostgreSQL server of the tests' own, in a temporary folder. Import the fixture `postgres` to use it."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg
import pytest

from ppsvm.simulation.ports import free_ports

PASSWORD = "tr0ub4dor-and-3"
# Defaults that spell values as unlike a clean file as they can.
_SETTINGS = """
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
fsync = off
datestyle = 'German, DMY'
intervalstyle = 'sql_standard'
timezone = 'Asia/Kolkata'
extra_float_digits = -10
client_encoding = 'LATIN1'
"""


@dataclass(frozen=True)
class Postgres:
    port: int

    @property
    def url(self):
        return f"postgresql://owner@127.0.0.1:{self.port}/postgres"

    def connect(self):
        return psycopg.connect(self.url, password=PASSWORD, autocommit=True, client_encoding="UTF8")

    def execute(self, statements):
        with self.connect() as connection:
            cursor = connection.execute(statements)
            return cursor.fetchall() if cursor.description else None

    def store(self, name, frame):
        """Make a table of a pandas DataFrame."""
        types = {"i": "bigint", "f": "double precision", "b": "boolean"}
        columns = ", ".join(f'"{column}" {types.get(frame[column].dtype.kind, "text")}' for column in frame)
        with self.connect() as connection:
            connection.execute(f"CREATE TABLE {name} ({columns})")
            with connection.cursor().copy(f"COPY {name} FROM STDIN (FORMAT csv)") as copy:
                copy.write(frame.to_csv(index=False, header=False))


def _programs():
    found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)]
    return next((Path(each).resolve().parent for each in found if each), None)


@contextmanager
def running_postgres(programs):
    # The server refuses to run as root, and no other user may enter pytest's temporary folders.
    account = {"user": "nobody"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory(prefix="ppsvm-postgres-") as folder:

        def run(program, *flags):
            line = [programs / program, "--pgdata", "data", *flags]
            done = subprocess.run(line, cwd=folder, env={}, capture_output=True, text=True, **account)
            assert done.returncode == 0, done.stdout + done.stderr

        Path(folder, "password").write_text(PASSWORD)
        if account:
            for path in folder, Path(folder, "password"):
                shutil.chown(path, **account)
        run("initdb", "--username=owner", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-sync")
        (port,) = free_ports(1)
        Path(folder, "data/postgresql.auto.conf").write_text(f"port = {port}{_SETTINGS}")
        run("pg_ctl", "--log=log", "--wait", "start")
        try:
            yield Postgres(port)
        finally:
            run("pg_ctl", "--mode=immediate", "--wait", "stop")


@pytest.fixture(scope="module")
def postgres():
    """The server, with its password in PGPASSWORD and none of the user's own settings for libpq."""
    if (programs := _programs()) is None:
        pytest.skip("PostgreSQL's server programs are not installed")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("PG")]:
            patch.delenv(name)
        patch.setenv("PGPASSWORD", PASSWORD)
        patch.setenv("PGPASSFILE", "/nonexistent")
        with running_postgres(programs) as server:
            yield server
