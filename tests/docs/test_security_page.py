"""docs/security.md, held to the table of disclosures and to the code that a party runs."""

import re
from pathlib import Path

import pytest

from ppsvm_common.study.disclosures import Disclosure

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "security.md").read_text(encoding="utf-8")


def rows_under(heading):
    """The cells of each table row that starts with code, up to the next heading."""
    section = re.split(r"^#+ ", PAGE.partition(f"# {heading}\n")[2], flags=re.MULTILINE)[0]
    return [line.strip("| ").split(" | ") for line in section.splitlines() if line.startswith("| `")]


def test_the_disclosures_are_those_of_the_table():
    assert rows_under("What a job discloses") == [
        [f"`{each}`", each.audience, ", ".join(sorted(each.when)) or "always", " x ".join(each.largest), each.sentence]
        for each in Disclosure
    ]


def test_it_lists_every_folder_of_a_partys_code_with_its_size():
    lines = {}
    for package in "parties/ppsvm_party", "common/ppsvm_common", "protos/ppsvm_protos":
        for path in (ROOT / package).rglob("*"):
            if path.suffix in (".py", ".proto") and not path.stem.endswith("_pb2"):
                # A folder counts with the layer that it lies in.
                folder = "/".join([package, *path.relative_to(ROOT / package).parent.parts[:1]]) + "/"
                lines[folder] = lines.get(folder, 0) + len(path.read_text(encoding="utf-8").splitlines())
    listed = {row[0].strip("`"): int(row[1].replace(",", "")) for row in rows_under("Reading the code")}
    assert listed == pytest.approx(lines, rel=0.1, abs=20)
