import logging
import socket
import sys
import time
import traceback

import numpy as np
import pytest
from psycopg.conninfo import conninfo_to_dict
from pydantic import ValidationError

from ppsvm.simulation.ports import free_ports
from ppsvm_common import limits
from ppsvm_common.errors import BadInput
from ppsvm_common.tables import FileOptions, sql
from tests.support.links.postgres import PASSWORD, postgres  # noqa: F401


@pytest.fixture
def query(read, postgres):  # noqa: F811
    def run(text, database=postgres.url, **options):
        return read(text, "cohort.sql", options=FileOptions(database=database, **options))

    run.server = postgres
    return run


def everything_said(error):
    return "".join([*traceback.format_exception(error), repr(error), repr(error.for_others())])


def test_every_type_gives_the_cells_of_the_clean_file(query):
    query.server.execute("CREATE TYPE ward AS ENUM ('Süd', 'east'); CREATE DOMAIN price AS money")
    uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
    spellings = {
        "-7::integer": "-7",
        "9007199254740993::bigint": "9007199254740993",
        "1234.567::numeric": "1234.567",
        "0.1::real": "0.1",
        "0.1::float8 + 0.2::float8": "0.30000000000000004",
        "1234567890123456::float8": "1234567890123456",
        "true": "true",
        "false": "false",
        "date '2021-03-04'": "2021-03-04",
        "timestamp '2021-03-04 05:06:07.25'": "2021-03-04 05:06:07.25",
        "timestamptz '2021-03-04 01:00:00+02'": "2021-03-03 23:00:00+00:00",
        "time '05:06:07'": "05:06:07",
        "interval '26 hours'": "26:00:00",
        "E'007, \"東\"\\nwing'": '007, "東"\nwing',
        "'ab'::char(5)": "ab",
        "'Süd'::ward": "Süd",
        f"'{uuid}'::uuid": uuid,
        "(-1234.5)::money": "-1234.50",
        "1234.5::price": "1234.50",
        "ARRAY[1.5::money]": "{$1.50}",
        "''": None,
        "NULL": None,
    }
    columns = ", ".join(f"CASE WHEN n = 1 THEN {value} END AS c{at}" for at, value in enumerate(spellings))
    table = query(f"SELECT {columns} FROM generate_series(1, 2) AS n")
    assert [table.cells(name) for name in table.names] == [[cell, None] for cell in spellings.values()]


def test_a_declared_decimal_comma_is_for_text_alone(query):
    table = query("SELECT 1.234 AS stored, '1,234' AS typed", decimal=",")
    assert table.numbers("stored").tolist() == table.numbers("typed").tolist() == [1.234]


def test_the_query_means_what_it_means_in_psql(query):
    table = query("SELECT '03.04.2021'::date AS day, timestamptz '2021-03-04 23:00Z'::date AS local, 7 % 4 AS \"A b\"")
    assert [table.cells(name) for name in ("day", "local", "A b")] == [["2021-04-03"], ["2021-03-05"], ["3"]]


@pytest.mark.parametrize(
    "text",
    [
        "SELECT 'a;--' AS x",
        "\ufeff-- The owner's; note\r\nSELECT 'a;--' AS x;\r\n",
        "SELECT 'a;--' AS x; -- That's all;",
        "/* it's; */ WITH t AS (SELECT $q$a;--$q$ AS x) SELECT * FROM t -- end",
        "SELECT replace(E'a\\';--', '''', '') AS x;;",
    ],
)
def test_comments_and_a_last_semicolon_are_allowed(query, text):
    assert query(text).cells("x") == ["a;--"]


def test_a_long_result_keeps_its_order_and_its_nulls(query, monkeypatch):
    monkeypatch.setattr(sql, "_BATCH_BYTES", 1000)
    table = query("SELECT nullif(n % 7, 0) * n AS x FROM generate_series(1, 20000) AS n ORDER BY n DESC")
    np.testing.assert_array_equal(table.numbers("x"), [n % 7 * n or np.nan for n in range(20000, 0, -1)])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("SELECT 1 AS a, 2 AS A", "two columns"),
        ("SELECT 1 AS a WHERE false", "no rows"),
        ("-- nothing", "no columns"),
        ("SELECT 1; SELECT 2", "the query failed"),
        ("SELECT 1 / (5000 - n) AS a FROM generate_series(1, 6000) AS n", "the query failed"),
        ("SELECT pg_terminate_backend(pg_backend_pid())", "the query failed|connection to the database was lost"),
    ],
)
def test_a_result_that_is_no_table_is_refused(query, refusal, text, cause):
    error = refusal(lambda: query(text))
    assert any(each in error.for_others().text for each in cause.split("|"))


def test_a_query_changes_nothing(query, refusal):
    query.server.execute(
        "CREATE TABLE kept AS SELECT 1 AS a;"
        "CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM kept RETURNING a'"
    )
    refusal(lambda: query("SELECT wipe()"), "read-only transaction")
    for text in ["DELETE FROM kept", "DELETE FROM kept RETURNING a", "COMMIT; DELETE FROM kept; SELECT 1"]:
        refusal(lambda text=text: query(text))
    assert query.server.execute("SELECT a FROM kept") == [(1,)]


def test_the_servers_words_stay_at_the_site(query, refusal):
    for text, secret in [("SELECT * FROM hiv_clinic", "hiv_clinic"), ("SELECT 'Ann Lee'::text::int", "Ann Lee")]:
        assert "the query failed" in refusal(lambda text=text: query(text), secret).for_others().text
    (port,) = free_ports(1)
    error = refusal(lambda: query("SELECT 1", f"host=127.0.0.1 port={port}"), "127.0.0.1", str(port))
    assert "cannot connect" in error.for_others().text


@pytest.mark.parametrize(
    ("limit", "what"), [("MAX_ROWS", "rows"), ("MAX_CELLS", "cells"), ("MAX_TABLE_BYTES", "bytes")]
)
def test_an_endless_result_stops_at_the_limit(query, refusal, monkeypatch, limit, what):
    monkeypatch.setattr(limits, limit, 1000)
    assert (
        f"more than 1,000 {what}" in refusal(lambda: query("SELECT generate_series(1, 1e18::int8), 'wide enough'")).text
    )


def test_a_silent_query_times_out_and_is_cancelled(query, refusal, monkeypatch):
    monkeypatch.setattr(sql, "SILENT_SECONDS", 1)
    assert "sent nothing for 1 s" in refusal(lambda: query("SELECT pg_sleep(3000)")).for_others().text
    for _ in range(600):
        if not (sleeping := query.server.execute("SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'")):
            break
        time.sleep(0.1)
    assert not sleeping


def test_a_server_that_never_answers_times_out(query, refusal, monkeypatch):
    monkeypatch.setattr(sql, "CONNECT_SECONDS", 2)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        error = refusal(lambda: query("SELECT 1", f"host=127.0.0.1 port={mute.getsockname()[1]}"), "timeout")
    assert "cannot connect" in error.for_others().text


def test_the_password_comes_from_a_password_file_or_a_service_file(query, monkeypatch, tmp_path):
    monkeypatch.delenv("PGPASSWORD")
    passwords, services = tmp_path / "pgpass", tmp_path / "services"
    passwords.write_text(f"*:*:*:owner:{PASSWORD}\n")
    passwords.chmod(0o600)
    assert query("SELECT 1 AS a", f"{query.server.url}?passfile={passwords}").cells("a") == ["1"]
    settings = conninfo_to_dict(query.server.url, password=PASSWORD)
    services.write_text("\n".join(["[clinic]", *(f"{key}={value}" for key, value in settings.items()), ""]))
    monkeypatch.setenv("PGSERVICEFILE", str(services))
    assert query("SELECT 1 AS a", "service=clinic").cells("a") == ["1"]


@pytest.mark.parametrize(("password", "name"), [(f"{PASSWORD}-not", ""), ("", ""), (PASSWORD, "_absent")])
def test_a_refused_login_shows_no_password(query, refusal, monkeypatch, capfd, caplog, password, name):
    caplog.set_level(logging.DEBUG, "psycopg")
    monkeypatch.setenv("PGPASSWORD", password)
    error = refusal(lambda: query("SELECT 1", query.server.url + name), "127.0.0.1")
    assert "refused the login" in error.for_others().text
    assert PASSWORD not in everything_said(error) + caplog.text + "".join(capfd.readouterr())


def test_a_database_that_is_no_connection_string_is_not_repeated(query, refusal):
    error = refusal(lambda: query("SELECT 1", PASSWORD))
    assert "postgresql://USER@HOST" in error.text and PASSWORD not in everything_said(error)


def test_a_query_needs_a_database_and_the_driver(read, refusal, monkeypatch):
    text = refusal(lambda: read("SELECT 1", "cohort.SQL")).for_others().text
    assert "database key of party.toml" in text and "--database" in text
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.delitem(sys.modules, sql.__name__)
    assert "ppsvm[sql]" in refusal(lambda: read("SELECT 1", "cohort.sql")).text


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://ann:{}@db/clinic",
        "postgres://:{}@db",
        "postgresql://ann:{}?x@db/clinic",
        "postgresql://ann:{}/x@db/clinic",
        "postgresql://ann@work:{}@db/clinic",
        "postgresql+psycopg://ann:{}@db/clinic",
        "postgresql://db/clinic?user=ann&password={}",
        "postgresql://db/clinic?%70assw%6Frd={}",
        "host=db password={}",
        "host='db'password\t=\n'{}'",
        "host=db sslpassword={}",
        "host=db oauth_client_secret={}",
        "host=db scram_client_key={}",
        "dbname=postgresql://ann:{}@db/clinic",
    ],
)
def test_a_database_with_a_password_is_refused_and_not_repeated(form):
    fields = {"database": form.format(PASSWORD)}
    with pytest.raises(ValidationError) as raw:
        FileOptions(**fields)
    assert PASSWORD not in f"{raw.value} {raw.value!r} {raw.value.errors()} {raw.value.json()}"
    with pytest.raises(BadInput, match=r"party.toml: database: it must hold no password.*PGPASSWORD") as worded:
        FileOptions.parse(fields, "party.toml")
    assert PASSWORD not in everything_said(worded.value)


@pytest.mark.parametrize(
    "database",
    [
        "postgresql://ann@db:5432/clinic?sslmode=verify-full",
        "postgresql://[::1]:5432,db:5433/clinic?user=ann@work",
        "host=db passfile=/etc/ppsvm/password require_auth=password dbname=passwords",
        "service=clinic",
    ],
)
def test_a_database_without_a_password_is_taken(database):
    assert "password" not in conninfo_to_dict(FileOptions(database=database).database)
