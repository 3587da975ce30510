"""The tutorials, run by a shell as they are written, on free ports."""

import contextlib
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import ppsvm
from ppsvm.simulation.ports import free_ports

PAGE = Path(__file__).parents[2] / "docs/tutorials.md"


def printed_by(title, folder):
    (tutorial,) = (part for part in PAGE.read_text(encoding="utf-8").split("\n## ") if part.startswith(title))
    blocks = re.findall(r"```(python|sh)\n(.*?)```", tutorial, re.DOTALL)
    script = "".join(code if kind == "sh" else f"python - <<'PYTHON'\n{code}PYTHON\n" for kind, code in blocks)
    ports = iter(free_ports(4))
    script = re.sub(r"127\.0\.0\.1:\d+", lambda _: f"127.0.0.1:{next(ports)}", script)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with (folder / "printed").open("w") as out:
        shell = subprocess.Popen(
            ["bash", "-ec", script], cwd=folder, env=environment, stdout=out, stderr=out, start_new_session=True
        )
    try:
        assert shell.wait(280) == 0, (folder / "printed").read_text()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    return (folder / "printed").read_text()


def parts_left(printed):
    return list(map(int, re.findall(r"^Budget: (\d+)% is left", printed, re.MULTILINE)))


def test_four_hospitals_get_a_useful_model_for_half_their_budget(tmp_path):
    printed = printed_by("Four hospitals", tmp_path)
    new = pd.read_csv(tmp_path / "new.csv")
    assert roc_auc_score(new.diagnosis, pd.read_csv(tmp_path / "scores.csv").score) > 0.9
    assert 35 < parts_left(printed)[-1] < 60 and "Leaving out each of 4 sites" in printed
    assert "malignant" in (tmp_path / "biopsies.html").read_text()


def test_the_lenders_gain_is_the_one_that_scikit_learn_finds(tmp_path):
    printed = printed_by("A lender and a partner", tmp_path)
    rows = pd.read_csv(tmp_path / "lender.csv").merge(pd.read_csv(tmp_path / "partner.csv"))
    cells = pd.get_dummies(rows[["income", "loan", "late_bills", "plan"]].assign(burden=rows.loan / rows.income))
    cells = (cells - cells.mean()) / cells.std()
    for name, columns in ("risk", cells), ("risk-alone", cells[["income", "loan", "burden"]]):
        scores = LogisticRegression().fit(columns, rows.defaulted).decision_function(columns)
        found = ppsvm.load_model(tmp_path / "hub", name=name).validation
        assert found.rows == len(rows) and abs(found.auc - roc_auc_score(rows.defaulted, scores)) < 0.06
    assert 55 < parts_left(printed)[-1] < 75
    assert pd.read_csv(tmp_path / "together.csv").score.count() == len(pd.read_csv(tmp_path / "alone.csv")) == 1000
    statuses = pd.read_csv(tmp_path / "together.csv").status.value_counts().to_dict()
    assert statuses == {"scored": 950, "fallback: unknown to partner": 50}
