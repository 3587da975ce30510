"""The worked example of docs/architecture.md, and the rules of layout that import-linter cannot hold."""

import ast
import graphlib
import re
from collections import Counter
from pathlib import Path

import grimp
import numpy as np
import pytest

import ppsvm

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
PACKAGES = ["ppsvm", "coordinator/ppsvm_coordinator", "parties/ppsvm_party", "common/ppsvm_common"]


def modules(*folders):
    return [path for folder in folders for path in (ROOT / folder).rglob("*.py")]


def test_the_job_on_four_rows_gives_the_weights_shown():
    ids, ages, labels, doses = zip(*re.findall(r"^\| ([a-e]) \| ?(\d*) \| ?(\w*) \| (\d) \|$", PAGE, re.M), strict=True)
    tables = {"north": {"id": ids[:4], "age": ages[:4], "label": labels[:4]}, "south": {"id": ids, "dose": doses}}
    policy = {"allow": "exact-model", "min_rows": 1, "min_rows_per_weight": 0}
    with ppsvm.simulate(tables, "label", split="vertical", **policy) as study:
        model = study.train(disclose="exact-model", kernel="linear", tol=1e-5)
    shown = re.search(r"([\d.]+) for age, (\d) for dose and (\d) for the bias", PAGE).groups()
    predictor = model.model.predictor
    np.testing.assert_allclose([*predictor.coefficients.flat, *predictor.intercepts], np.double(shown), atol=0.02)


def test_no_folder_has_more_than_16_modules():
    counts = Counter(path.parent for path in modules(*PACKAGES, "tests", "benchmarks"))
    assert {folder: count for folder, count in counts.items() if count > 16} == {}


def test_a_class_name_means_one_thing():
    trees = [ast.parse(path.read_text(encoding="utf-8")) for path in modules(*PACKAGES)]
    names = Counter(node.name for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_the_two_sides_of_the_protocol_have_the_same_files():
    coordinator, party = ({path.name for path in modules(f"{package}/protocol")} for package in PACKAGES[1:3])
    assert coordinator == party


def test_no_module_imports_itself_by_way_of_others():
    """Imports inside functions count, and so do a package's own imports of its modules."""
    graph = grimp.build_graph(*(Path(package).name for package in PACKAGES), cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as circle:
        pytest.fail(" <- ".join(circle.args[1]))
