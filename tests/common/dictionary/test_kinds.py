"""What cells mean where no dictionary says, and that each line which a message prints does settle its doubt."""

import re
import tomllib

import numpy as np
import pandas as pd
import pytest

from ppsvm.column_roles import ColumnRoles
from ppsvm.frames import table_from
from ppsvm_common.dictionary.entries import Dictionary
from ppsvm_common.tables import read_table

RANDOM = np.random.default_rng(0)
MEASURES = [f"{value:.2f}" for value in RANDOM.normal(100, 20, 200)]
SCORES = [str(row % 11) for row in range(200)]
WHOLE = RANDOM.permutation(900_000)[:200] + 10_000
NAN = np.nan


def read(cells, name="c", line=None):
    dictionary = line and Dictionary.parse(tomllib.loads(line), "the line")
    return ColumnRoles(label=None, id_column="none", dictionary=dictionary).read(table_from({name: cells}))


def kind(cells, name="c"):
    found = read(cells, name)
    assert found.fault(name) is None
    return found.table.entry(name).kind


def levels(found, name="c"):
    cells = found.table.categories(name)
    return [cells.levels[code] if code >= 0 else None for code in cells.codes]


def settlements(cells, name="c"):
    """The column as read with each line that its fault offers. The fault's public wording has no line and no row."""
    fault = read(cells, name).fault(name)
    assert not re.search("`|row [0-9]", fault.for_others().text)
    settled = [read(cells, name, line) for line in re.findall("`(.*?)`", fault.text)]
    assert settled and [each.fault(name) for each in settled] == [None] * len(settled)
    return settled


@pytest.mark.parametrize(
    "marker",
    ["NA", "NA_real_", ".", ".a", ".Z", "._", "#NULL!", "#DIV/0!", "#VALUE!", "#NV", "Err:502", "UNK", "Unknown", "-"],
)
@pytest.mark.parametrize("numbers", [SCORES, MEASURES, SCORES * 10], ids=["scores", "measures", "long"])
def test_a_marker_among_numbers_is_a_missing_cell(marker, numbers):
    cells = [marker if row % 9 == 3 else cell for row, cell in enumerate(numbers)]
    assert kind(cells) == "number"
    expected = [NAN if cell == marker else float(cell) for cell in cells]
    np.testing.assert_array_equal(read(cells).table.numbers("c"), expected)


def test_among_words_only_a_programs_marker_is_missing():
    cells = ["east", "#N/A", ".", ".b", "#REF!", "None", "unknown", "west"]
    assert levels(read(cells)) == ["east", None, None, None, None, "None", "unknown", "west"]
    assert levels(read(["NA", "EU", "N/A"], line='columns.c.levels = ["NA", "EU"]')) == ["NA", "EU", None]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["", "?", "#NULL!"], "category"),
        (["None", "Norm", ">200"], "category"),
        (["1st", "2nd", "3rd"], "category"),
        (["F", "F", ""], "category"),
        (["F", "M"], "category"),
        (["T", "F", "N"], "category"),
        (["1.2.10", "1.3.11", "2.0.12"], "category"),
        (["2", "4", "more"] * 5, "category"),
        ([*MEASURES, "V57", "V45", "E909"], "code"),
        (["0", "1"], "number"),
        ([f"{month:02}" for month in range(1, 13)] * 5, "number"),
        (["63.0", "63", "41.0", "41"] * 5, "number"),
        ([f"{float(cell):09.2f}" for cell in MEASURES], "number"),
        (["0.5", "0.50", "0.25"] * 5, "number"),
        (["2024-01-05", "2024-02-05"] * 5, "date"),
        (["t", "f", "UNK"], "boolean"),
        (["No"] * 3, "boolean"),
        (["yes", "no", "1"], "boolean"),
        (["Checked", "Unchecked"], "boolean"),
        (["1", ""] * 10, "boolean"),
        ([f"{stage}{part}" for stage in "1234" for part in "abc"] * 5, "category"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_kind(cells, expected):
    assert kind(cells) == expected


def test_booleans_in_any_spelling_are_two_levels():
    cells = ["TRUE", "true", "t", "Yes", "Y", "1", "WAHR", "False", "f", "no", "N", "0", "", "unknown"]
    found = levels(read(cells))
    assert found == [found[0]] * 7 + [found[7]] * 5 + [None] * 2 and found[0] != found[7]
    assert levels(read(["yes", "no", "Y"])) == ["yes", "no", "yes"]
    assert levels(read(["1", "2", "no"], line='columns.c = {kind="boolean", levels={no=[2], yes=[]}}')) == [
        "yes",
        "no",
        "no",
    ]


@pytest.mark.parametrize(
    ("cells", "values", "unit"),
    [
        (["13.50%", "7 %", "-0.5%", "0", "UNK"], [13.5, 7, -0.5, 0, NAN], "%"),
        (["13,5 %", "1.234,5 %"], [13.5, 1234.5], "%"),
        (["$5,000", "$12,500", "$900"], [5000, 12500, 900], "USD"),
        (
            ["$1,234.50", "-$3.25", "($1,000.00)", "$ -", "$-2", "17", "USD 4"],
            [1234.5, -3.25, -1e3, 0, -2, 17, 4],
            "USD",
        ),
        (["EUR 4693.10", "12.5 EUR", "€3"], [4693.1, 12.5, 3], "EUR"),
        (["1.234,50 €", "12,00\u00a0€", "2.000 €"], [1234.5, 12, 2000], "EUR"),
        (["CHF 1'250.50", "Fr. 20"], [1250.5, 20], "CHF"),
        (["1,200.00", "(350.25)"], [1200, -350.25], None),
        (["1.080,62", "39,08-"], [1080.62, -39.08], None),
        (["12,- €", "3,50 €"], [12, 3.5], "EUR"),
    ],
)
def test_percentages_and_money(cells, values, unit):
    table = read(cells * 10).table
    np.testing.assert_array_equal(table.numbers("c"), values * 10)
    assert (table.entry("c").kind, table.entry("c").unit) == ("number", unit)


@pytest.mark.parametrize(
    "cells",
    [
        ["4O", *MEASURES],
        ["oops", *["0", "1"] * 100],
        ["<0.5", "<0.1", ">900", "about 3", "about 4", "about 5", *MEASURES],
        ["€5.10", *(f"${cell}" for cell in MEASURES)],
        ["5.000 €", "12.000 €"],
        ["0.25", *(f"{cell}%" for cell in MEASURES)],
        ["1.134", "876", "1.897", "912", "455"],
        ["inf", "1"],
        ["-1e31", "1"],
    ],
    ids=lambda cells: cells[0],
)
def test_faulty_numbers_never_become_categories(cells):
    found = read(cells)
    fault = found.fault("c")
    assert "row 1" in fault.text and f'"{cells[0]}"' in fault.text and cells[0] not in fault.for_others().text
    assert not found.guesses["c"].id_like


def test_a_word_in_a_long_scale_stops_and_in_a_short_one_is_named():
    cells = ["declined" if row % 9 == 0 else cell for row, cell in enumerate(SCORES)]
    missing, categories = settlements(cells)
    assert np.isnan(missing.table.numbers("c")).sum() == 23 and len(categories.table.categories("c").levels) == 12
    assert 'since it holds "more"' in read(["2", "4", "more"] * 5).remarks(["c"])[0]


@pytest.mark.parametrize("numbers", [MEASURES, SCORES])
def test_numbers_with_a_unit_stop(numbers):
    amounts, _ = settlements([f"{cell} kg" for cell in numbers])
    np.testing.assert_array_equal(amounts.table.numbers("c"), np.array(numbers, float))


def test_one_line_settles_several_words():
    (missing,) = settlements(["NASK", "NI", "INV", *MEASURES])
    assert np.isnan(missing.table.numbers("c")).sum() == 3


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("c", ["0117", "117", "042", "0042"] * 20),
        ("c", ["250.01", "250.10", "428.0", "V57.1"] * 20),
        ("zip", ["02134", "10027", "94110"] * 20),
        ("diag_1", ["250.1", "250.10", "428"] * 20),
        ("c", ["250.1", "250.10", "V57", "V45", "E909"] * 20),
    ],
)
def test_codes_keep_their_zeros(name, cells):
    assert kind(cells, name) == "code" and levels(read(cells, name), name) == cells


@pytest.mark.parametrize("cells", [["250.1", "250.10", "428"] * 20, [f"{row % 70 + 20:03}" for row in range(200)]])
def test_zeros_that_may_matter_stop(cells):
    codes, numbers = settlements(cells)
    assert levels(codes) == cells and numbers.table.numbers("c").tolist() == list(map(float, cells))


NEAR_FIVE, AGES = RANDOM.normal(5, 1.3, 200).round(2), RANDOM.integers(18, 90, 200).astype(float)


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        *((NEAR_FIVE, [code]) for code in (-9999, -9, 999, 99.9, 1e6, -32768)),
        (AGES, [999]),
        (AGES, [-9, -8, -7]),
        (AGES, [-99, 998, 999]),
        (AGES % 2, [9]),
        (AGES % 11, [99]),
        (AGES + 1930, [0]),
        (AGES % 5 + 1, [7, 9]),
        (AGES % 5 + 1, [-1]),
        (AGES % 2 + 1, [8, 9]),
        (np.minimum(RANDOM.lognormal(4.6, 0.5, 5000), 700).round(), [999]),
        (np.tile(NEAR_FIVE, 100), [-999]),
    ],
    ids=lambda value: str(value) if isinstance(value, list) else "",
)
def test_a_far_value_that_recurs_stops(values, codes):
    coded = values.copy()
    coded[::17] = np.resize(codes, len(coded[::17]))
    missing, real = settlements(coded)
    np.testing.assert_array_equal(missing.table.numbers("c"), np.where(np.isin(coded, codes), NAN, coded))
    np.testing.assert_array_equal(real.table.numbers("c"), coded)


def test_one_declared_code_does_not_hide_another():
    coded = NEAR_FIVE.copy()
    coded[::17], coded[1::17] = -9, 9999
    assert "9999" in read(coded, line="columns.c.missing = [-9]").fault("c").text


@pytest.mark.parametrize(
    "make",
    [
        lambda random: random.lognormal(0, 2, 300).round(),
        lambda random: random.poisson(0.3, 300),
        lambda random: random.geometric(0.1, 300),
        lambda random: random.integers(-9, 10, 300),
        lambda random: random.integers(0, 101, 300),
        lambda random: random.choice([-1, 0.5, 1], 300),
        lambda random: random.choice([-1, 1], 300),
        lambda random: random.normal(50, 1, 300) * (random.random(300) < 0.2),
        lambda random: np.minimum(random.normal(80, 12, 300), 99).round(),
    ],
)
def test_ordinary_columns_never_stop(make):
    for seed in range(30):
        found = read(make(np.random.default_rng(seed)))
        assert found.fault("c") is None and not found.guesses["c"].id_like


def test_a_code_among_the_real_values_is_pointed_out():
    assert "holds 999 in 20 rows" in read(np.where(np.arange(200) % 10, WHOLE / 300, 999)).remarks(["c"])[0]


def test_zeros_apart_from_the_other_cells_are_pointed_out():
    cholesterol = np.where(np.arange(200) % 5, RANDOM.normal(240, 40, 200).round(), 0)
    assert "holds 0 in 40 rows" in read(cholesterol).remarks(["c"])[0]
    assert read(cholesterol, line="columns.c.missing = [0]").remarks(["c"]) == []


RISING = np.cumsum(RANDOM.integers(1, 9, 200))
REMARKS = [f"seen on the ward and told to return in {row} days" if row % 3 == 0 else "fine" for row in range(200)]


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("ID", WHOLE % 5, True),
        ("encounter_id", WHOLE, True),
        ("patient_nbr", WHOLE % 20, True),
        ("VisitID", WHOLE % 150, True),
        ("Unnamed: 0", WHOLE % 100, True),
        ("No.", WHOLE, True),
        ("n", np.arange(1, 201), True),
        ("X", RISING, True),
        ("X", np.r_[RISING[::2], RISING[1::2]], True),
        ("X", RANDOM.permutation(RISING), True),
        ("SEQN", WHOLE, True),
        ("SK_ID_CURR", WHOLE, True),
        ("icustayid", WHOLE, True),
        ("icustayid", np.repeat(WHOLE, 3), True),
        ("subject", np.repeat(WHOLE, 3), True),
        ("X", np.r_[RISING[0], RISING], True),
        ("contact", 2_025_550_000 + WHOLE, True),
        ("phone", [f"+1 202 555 {number % 150:04}" for number in WHOLE], True),
        ("c", [f"{number:08}" for number in WHOLE], True),
        ("name", [f"name {number}" for number in WHOLE], True),
        ("remarks", REMARKS, True),
        ("fnlwgt", WHOLE, False),
        ("lipid", WHOLE, False),
        ("income", np.sort(WHOLE), False),
        ("at", 1_700_000_000 + np.arange(200), False),
        ("year", np.arange(1990, 2020), False),
        ("admission_type_id", WHOLE % 8, False),
        ("index", MEASURES, False),
        ("ward", ["a", "b", "c"], False),
        ("note", ["a", "b"] + [""] * 100, False),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_record_keys_and_free_text(name, cells, expected):
    assert read(cells, name).guesses[name].id_like is expected


def test_serial_numbers_lead_a_file_without_a_header(tmp_path):
    (tmp_path / "t.csv").write_text("".join(f"{number},{number},a\n" for number in WHOLE))
    guesses = ColumnRoles(label="label").read(read_table(tmp_path / "t.csv")).guesses
    assert (guesses["x1"].id_like, guesses["x2"].id_like) == (True, False)


def test_a_level_of_32_bit_floats_is_spelled_as_it_was_typed():
    assert levels(read(np.array([0.1, 2, NAN], np.float32), line='columns.c.kind = "category"')) == ["0.1", "2", None]


TIMES = pd.Series(pd.Timestamp("1995-03-01") + pd.to_timedelta(RANDOM.integers(0, 10**9, 300), "s"))


def days(times):
    return (times - pd.Timestamp(0)) / pd.Timedelta(days=1)


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%-m/%-d/%y", "%d-%m-%Y", "%d.%m.%Y", "%d.%m.%y", "%Y%m%d"),
        *("%d%b%Y", "%d-%^b-%y", "%-d %B %Y", "%b %-d, %Y", "%A, %B %d, %Y"),
    ],
)
def test_dates_are_days(form):
    cells = [*TIMES.dt.strftime(form), "", "UNK"]
    assert kind(cells) == "date"
    np.testing.assert_array_equal(read(cells).table.numbers("c"), [*days(TIMES.dt.normalize()), NAN, NAN])


@pytest.mark.parametrize(
    ("form", "hours"),
    [
        *((form, 0) for form in ("%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.000Z", "%m/%d/%Y %I:%M:%S %p")),
        *((form, 0) for form in ("%d%^b%Y:%H:%M:%S", "%Y-%m-%d %H:%M:%S UTC")),
        *((form, 0) for form in ("%a %b %d %H:%M:%S UTC %Y", "%d-%^b-%y %I.%M.%S.000000 %p", "%Y-%m-%d %H:%M:%S CET")),
        ("%Y-%m-%dT%H:%M:%S+02:00", -2),
        ("%d/%m/%Y %H:%M:%S -0330", 3.5),
    ],
)
def test_a_time_is_a_fraction_of_a_day(form, hours):
    values = read(TIMES.dt.strftime(form)).table.numbers("c")
    np.testing.assert_allclose(values, days(TIMES) + hours / 24, rtol=0, atol=1e-9)


def test_months_and_typed_dates():
    months = TIMES.dt.to_period("M").dt.to_timestamp()
    german = TIMES.dt.strftime("1. %b %Y").replace(
        {"Mar": "März", "May": "Mai", "Oct": "Okt", "Dec": "Dez"}, regex=True
    )
    for cells in *map(TIMES.dt.strftime, ["%b-%Y", "%Y-%m", "%b-%y", "%Ym%-m"]), german, months, months.dt.date:
        np.testing.assert_array_equal(read(cells).table.numbers("c"), days(months))


def test_dates_that_could_mean_two_things_stop():
    (day_first,) = settlements(["01/02/2024", "03/04/2024"])
    (born,) = settlements(["13/02/45", "03/04/01", "13/02/45"])
    expected = pd.to_datetime(pd.Series(["2024-02-01", "2024-04-03", "1945-02-13", "2001-04-03"]))
    assert [*day_first.table.numbers("c"), *born.table.numbers("c")[:2]] == days(expected).tolist()


@pytest.mark.parametrize("cell", ["2023-02-29", "31/04/2024", "9999-12-31", "soon"])
def test_a_false_date_stops(cell):
    missing = settlements([cell] * 5 + TIMES.dt.strftime("%Y-%m-%d").tolist())[0]
    np.testing.assert_array_equal(missing.table.numbers("c"), [NAN] * 5 + days(TIMES.dt.normalize()).tolist())


def test_both_orders_in_one_column_are_a_fault():
    cells = [*TIMES.dt.strftime("%d/%m/%Y"), "12/25/2020"]
    assert '"12/25/2020"' in read(cells).fault("c").text


def test_a_long_file_is_read_as_its_cells_are_in_memory(tmp_path):
    rows = np.arange(15_000)
    times = pd.Timestamp("2015-01-01") + pd.to_timedelta(rows * 7001, "s")
    frame = pd.DataFrame(
        {
            "key": [f"K{row}" for row in rows],
            "shop": [f"shop {row % 3500}" for row in rows],
            "when": times.strftime("%m/%d/%Y %H:%M:%S"),
            "price": [f"${row * 1.25:,.2f}" for row in rows],
            "score": np.resize(["1", " 2", "2 ", ".a", "7.50"], len(rows)),
            "ward": np.resize(["east", " east", "None", "#N/A"], len(rows)),
            "flag": np.resize(["Y", "n", "UNK"], len(rows)),
            "zip": np.resize(["0117", "117"], len(rows)),
            "none": np.resize(["None", ""], len(rows)),
            "blank": "",
        }
    )
    frame.to_csv(tmp_path / "t.csv", index=False)
    ours, plain = (ColumnRoles(label=None).read(each) for each in (read_table(tmp_path / "t.csv"), table_from(frame)))
    kinds = ["category", "category", "date", "number", "number", "category", "boolean", "code", "category", "category"]
    assert ours.guesses == plain.guesses and [each.entry.kind for each in ours.guesses.values()] == kinds
    assert [name for name, each in ours.guesses.items() if each.id_like or each.empty] == ["key", "blank"]
    np.testing.assert_allclose(ours.table.numbers("when"), days(times), rtol=0, atol=1e-9)
    np.testing.assert_array_equal(ours.table.numbers("price"), rows * 1.25)
    np.testing.assert_array_equal(ours.table.numbers("score"), np.resize([1, 2, 2, NAN, 7.5], len(rows)))
    assert levels(ours, "ward")[:4] == ["east", "east", "None", None]
    assert all(ours.table.cells(name) == plain.table.cells(name) for name in frame)
