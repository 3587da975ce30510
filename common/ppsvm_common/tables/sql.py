"""Read the result of a query on a PostgreSQL server, through psycopg.

The rows come as the CSV text of a COPY, which Arrow parses. psycopg's cursors would wait for ever on a server that has
stopped answering, so the statements go through its thin wrapper of libpq.
"""

import os
import re
import selectors
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

import psycopg
import pyarrow as pa
import pyarrow.csv
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import DiagnosticField, ExecStatus
from psycopg.pq.abc import PGconn, PGresult

from ppsvm_common.errors import BadInput
from ppsvm_common.tables.column import RawColumn
from ppsvm_common.tables.options import FileOptions
from ppsvm_common.tables.table import Table, check_size, unusable
from ppsvm_common.text import printable

CONNECT_SECONDS = 10
SILENT_SECONDS = 600  # A query that sorts or joins may send nothing for minutes.
_CANCEL_SECONDS = 2
_BATCH_BYTES = 4 * 2**20

# These settle how values are written. The time zone and the order of day and month are left, as a query may use them.
_BEGIN = (
    b"BEGIN READ ONLY; SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres; SET LOCAL extra_float_digits = 3"
)
_SPELLINGS = {
    "bool": "{}::text",
    "money": "{}::numeric",
    "timestamptz": "({} AT TIME ZONE 'UTC')::text || '+00:00'",
    # A whole number keeps all its digits, since it may be an id. The server would write 1.234567890123456e+15.
    "float8": "CASE WHEN abs({0}) BETWEEN 1e15 AND 9e18 AND {0} = trunc({0}) THEN {0}::int8::text ELSE {0}::text END",
}
_NUMBERS = {"int2", "int4", "int8", "float4", "float8", "numeric", "money"}
_SEMICOLON_OR_QUOTED = re.compile(
    r"""; | --[^\n\r]* | /\*.*?\*/ | "[^"]*" | [eE]'(?:[^'\\]|\\.|'')*' | '[^']*' | (\$\w*\$).*?\1 | \w[\w$]*""",
    re.DOTALL | re.VERBOSE,
)


def read_query(source: str, query: str, options: FileOptions) -> Table:
    if options.database is None:
        remedy = "Name it with the database key of party.toml, or with --database."
        raise unusable(source, "is a query, and no database is given.", remedy)
    with closing(_connect(source, options.database)) as connection:
        try:
            names, types = _describe(source, connection.pgconn, query)
            cells = _gather(source, _copy(source, connection.pgconn, query, types), len(names))
        except psycopg.Error as error:
            raise _failure(source, "the connection to the database was lost", str(error), "Try again.") from None
        except TimeoutError:
            fault = f"is a query, and the database sent nothing for {SILENT_SECONDS:,} s."
            raise unusable(source, fault, "Check the server, or make the query quicker.") from None
        finally:
            with suppress(psycopg.Error):  # The server would work on a query that nobody waits for.
                if connection.info.transaction_status == psycopg.pq.TransactionStatus.ACTIVE:
                    connection.cancel_safe(timeout=_CANCEL_SECONDS)
    marks = ["." if kind in _NUMBERS else options.decimal for kind in types]
    columns = [RawColumn(each, mark, declared=mark is not None) for each, mark in zip(cells, marks, strict=True)]
    return Table(source, names, columns)


def _failure(source: str, fault: str, detail: str, remedy: str) -> BadInput:
    """`detail` is in the words of libpq or the server, which may quote an address, the query or a cell."""
    cause = f"{source}: {fault}: {printable(' '.join(detail.split())).rstrip('.?')}."
    return BadInput(cause, remedy, public=f"its table is a query, and {fault}. {remedy}")


def _connect(source: str, database: str) -> psycopg.Connection:
    try:
        settings: dict[str, Any] = conninfo_to_dict(database)
    except (psycopg.Error, UnicodeError):  # libpq's message would repeat the value, which may be a misplaced password.
        remedy = 'Write it as postgresql://USER@HOST:PORT/NAME, or as "host=HOST user=USER dbname=NAME".'
        raise unusable(source, "is a query, and its database is not a connection string.", remedy) from None
    settings.setdefault("connect_timeout", os.environ.get("PGCONNECT_TIMEOUT", CONNECT_SECONDS))
    settings.update(client_encoding="UTF8", fallback_application_name="ppsvm")
    try:
        return psycopg.connect(**settings)
    except (psycopg.Error, UnicodeError) as error:
        attempt, detail = getattr(error, "pgconn", None), str(error).removeprefix("connection failed: ")
    # libpq gives no error code for a failed login.
    if "FATAL:" in detail or (attempt and (attempt.needs_password or attempt.used_password)):
        remedy = "Check the user, the database's name, and the password in PGPASSWORD, ~/.pgpass or the service file."
        raise _failure(source, "the database refused the login", detail, remedy)
    raise _failure(source, "ppsvm cannot connect to the database", detail, "Check its address, and that it is running.")


def _describe(source: str, server: PGconn, query: str) -> tuple[list[str], list[str]]:
    """Return the columns' names and types. The server prepares only a single whole statement, so it is safe to nest."""
    server.send_query(_BEGIN)
    _answer(source, server)
    server.send_prepare(b"", query.encode())
    _answer(source, server)
    server.send_describe_prepared(b"")
    result = _answer(source, server)
    if not result.nfields:
        raise unusable(source, "is a query that gives no columns.", "Write one SELECT statement.")
    names = [(result.fname(at) or b"").decode(errors="replace") for at in range(result.nfields)]
    types = [psycopg.postgres.types.get(result.ftype(at)) for at in range(result.nfields)]
    # An array is looked up as the type of its elements.
    return names, [kind.name if kind and kind.oid == result.ftype(at) else "" for at, kind in enumerate(types)]


def _copy(source: str, server: PGconn, query: str, types: list[str]) -> Iterator[bytearray]:
    """Run the query, and yield its rows as CSV, many at a time."""
    query = _SEMICOLON_OR_QUOTED.sub(lambda token: " " if token[0] == ";" else token[0], query)
    aliases = [f"c{at}" for at in range(len(types))]
    spelled = ", ".join(_SPELLINGS.get(kind, "{}").format(alias) for kind, alias in zip(types, aliases, strict=True))
    # OFFSET 0 has the server work out each cell once, however often its spelling names it.
    nested = f"(SELECT * FROM ({query}\n) AS query ({', '.join(aliases)}) OFFSET 0) AS result"
    server.send_query_params(f"COPY (SELECT {spelled} FROM {nested}) TO STDOUT (FORMAT csv)".encode(), None)
    _answer(source, server)
    batch = bytearray()
    while True:
        size, row = server.get_copy_data(1)
        if size < 0:
            break
        if not size:
            _wait(server)
            continue
        batch += row
        if len(batch) >= _BATCH_BYTES:
            yield batch
            batch = bytearray()
    _answer(source, server)  # A query can fail after it has sent rows.
    if batch:
        yield batch


def _gather(source: str, batches: Iterator[bytearray], width: int) -> list[Any]:
    schema = pa.schema([(str(at), pa.string()) for at in range(width)])
    parts, rows, size = [], 0, 0
    for batch in batches:
        part = pyarrow.csv.read_csv(
            pa.py_buffer(batch),
            pyarrow.csv.ReadOptions(column_names=schema.names, block_size=len(batch) + 1, use_threads=False),
            pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=schema),
        )
        rows, size = rows + part.num_rows, size + len(batch)
        check_size(source, rows, width, size)
        parts += part.to_batches()
    return list(pa.Table.from_batches(parts, schema).columns)


def _answer(source: str, server: PGconn) -> PGresult:
    """Wait until what was sent has run, or has begun to send rows."""
    results: list[PGresult] = []
    while not results or results[-1].status != ExecStatus.COPY_OUT:
        while (sending := server.flush()) or server.is_busy():
            _wait(server, sending=bool(sending))
        if (result := server.get_result()) is None:
            break
        if result.status == ExecStatus.FATAL_ERROR:
            if not (detail := result.error_field(DiagnosticField.MESSAGE_PRIMARY)):  # It is libpq's, not the server's.
                raise psycopg.OperationalError(result.get_error_message())
            remedy = "It must be one SELECT statement that only reads: try it in psql."
            raise _failure(source, "the query failed", detail.decode(errors="replace"), remedy)
        results.append(result)
    return results[-1]


def _wait(server: PGconn, *, sending: bool = False) -> None:
    with selectors.DefaultSelector() as selector:
        selector.register(server.socket, selectors.EVENT_READ | (selectors.EVENT_WRITE if sending else 0))
        if not selector.select(SILENT_SECONDS):
            raise TimeoutError
    server.consume_input()
