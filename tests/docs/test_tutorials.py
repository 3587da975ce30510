"""The tutorials, run as they are written."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(("page", "sites", "gain"), [("tutorial-hospitals.md", 4, 1), ("tutorial-lender.md", 1, 10)])
def test_together_beats_alone(page, sites, gain, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec("".join(re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)), {})
    *alone, together = map(float, re.findall(r"^\w+ +([\d.]+)%$", capsys.readouterr().out, re.MULTILINE))
    assert len(alone) == sites and together > sum(alone) / sites + gain
