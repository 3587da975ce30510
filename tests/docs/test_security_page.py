"""docs/security.md and docs/privacy.md, held to the table of disclosures, the costs and the code that a party runs."""

import re
from pathlib import Path

import pytest

from ppsvm_common.accounting import DEFAULT_EPSILON, epsilon_of, rho_of
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_coordinator.private.spending import Spending

ROOT = Path(__file__).parents[2]
SECURITY, PRIVACY = ((ROOT / "docs" / name).read_text(encoding="utf-8") for name in ("security.md", "privacy.md"))


def rows_under(heading, page=SECURITY, start="`"):
    """The cells of each table row whose first cell matches `start`, up to the next heading."""
    section = re.split(r"^#+ ", page.partition(f"# {heading}\n")[2], flags=re.MULTILINE)[0]
    return [line.strip("| ").split(" | ") for line in section.splitlines() if re.match(rf"\| ({start})", line)]


def test_the_disclosures_are_those_of_the_table():
    assert rows_under("What a job discloses") == [
        [f"`{each}`", each.audience, ", ".join(sorted(each.when)) or "always", " x ".join(each.largest), each.sentence]
        for each in Disclosure
    ]


def test_the_sensitivities_are_those_of_the_table():
    assert [row[:3] for row in rows_under("Releases", PRIVACY)] == [
        [f"`{each}`", *each.sensitivity] for each in Disclosure if each.sensitivity
    ]


def test_the_costs_are_those_of_auto():
    shown = rows_under("What a job spends", PRIVACY, "horizontal|vertical")
    assert shown
    for partition, rows, *figures in shown:
        rbf, linear = (
            [
                Spending(partition == "horizontal", linear).job(int(rows.replace(",", "")), 2, encodes=first)
                for first in (True, False)
            ]
            for linear in (False, True)
        )
        models = [1 + int((rho_of(DEFAULT_EPSILON) - first) / later) for first, later in (rbf, linear)]
        assert figures == [*(f"{epsilon_of(rho):.1f}" for rho in rbf), *map(str, models)]


def test_it_lists_every_folder_of_a_partys_code_with_about_its_size():
    listed = {row[0].strip("`"): int(row[1].replace(",", "")) for row in rows_under("Reading the code")}
    lines = {}
    for package in "parties/ppsvm_party", "common/ppsvm_common", "protos/ppsvm_protos":
        for path in (ROOT / package).rglob("*"):
            if path.suffix in (".py", ".proto") and not path.stem.endswith("_pb2"):
                # A folder with no row of its own counts with the layer that it lies in.
                parts = path.relative_to(ROOT / package).parent.parts
                own, layer = ("/".join([package, *below]) + "/" for below in (parts, parts[:1]))
                folder = own if own in listed else layer
                lines[folder] = lines.get(folder, 0) + len(path.read_text(encoding="utf-8").splitlines())
    assert listed == pytest.approx(lines, rel=0.15, abs=50)
