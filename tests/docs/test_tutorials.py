"""The tutorials, run as they are written."""

import re
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs/tutorials.md"


@pytest.mark.parametrize(("title", "sites", "gain"), [("Four hospitals", 4, 1), ("A lender and a partner", 1, 10)])
def test_together_beats_alone(title, sites, gain, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tutorial,) = (part for part in PAGE.read_text().split("\n## ") if part.startswith(title))
    exec("".join(re.findall(r"```python\n(.*?)```", tutorial, re.DOTALL)), {})
    *alone, together = map(float, re.findall(r"^\w+ +([\d.]+)%$", capsys.readouterr().out, re.MULTILINE))
    assert len(alone) == sites and together > sum(alone) / sites + gain
