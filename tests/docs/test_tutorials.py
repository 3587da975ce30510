"""The tutorials, run as they are written."""

import re
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs/tutorials.md"


def printed_by(title, capsys):
    """Return each site's accuracy alone, their accuracy together, and the percentage of a budget that it cost."""
    (tutorial,) = (part for part in PAGE.read_text(encoding="utf-8").split("\n## ") if part.startswith(title))
    exec("".join(re.findall(r"```python\n(.*?)```", tutorial, re.DOTALL)), {})
    out = capsys.readouterr().out
    *alone, together = map(float, re.findall(r"^\w+ +([\d.]+)%$", out, re.MULTILINE))
    return alone, together, int(re.search(r"(\d+)% of a default budget", out)[1])


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_four_hospitals_get_a_useful_model_for_a_part_of_their_budget(capsys):
    """Runs score 94.5% with a deviation of 0.6 points. The most common class gives 61%."""
    alone, together, spent = printed_by("Four hospitals", capsys)
    assert len(alone) == 4 and together > 80 and 0 < spent < 30


def test_the_lender_gains_from_its_partner(capsys):
    """Runs gain 19 points, with a deviation of 0.3."""
    (alone,), together, spent = printed_by("A lender and a partner", capsys)
    assert together > alone + 10 and 33 < spent < 67
