"""The command `demo`: three hospitals train one classifier, on a bundled public table."""

from pathlib import Path
from typing import Any, get_args

import numpy as np

from ppsvm.api.model import TrainedModel
from ppsvm.api.study import fit, simulate
from ppsvm.frames import table_from
from ppsvm.simulation.simulator import OWNERS_POLICY, granted_text
from ppsvm_common.arrays import Indices
from ppsvm_common.cli.flags import Args
from ppsvm_common.cli.output import say, show_progress, show_result
from ppsvm_common.study.job import Mode
from ppsvm_common.study.policy import Policy
from ppsvm_common.tables import Table, read_table
from ppsvm_common.text import aligned

TABLE = Path(__file__).parent.parent / "data" / "breast_cancer.csv"
CREDIT = "Breast Cancer Wisconsin (Diagnostic); Wolberg, Mangasarian and Street; UCI, CC BY 4.0"


def run_demo(args: Args) -> None:
    """Train at each site alone, together in each mode, and pooled. Judge all on one held-out third of the rows."""
    say(f"Three daemons on this machine each get a third of the training rows of: {CREDIT}.")
    say(granted_text(Policy.parse({"allow": "kernel"} | OWNERS_POLICY, "the demo")))
    say("The first run also compiles the solvers, which takes up to a minute.")
    whole = read_table(TABLE)
    held_out = np.arange(whole.rows) % 3 == 0
    training, test = np.flatnonzero(~held_out), _rows(whole, np.flatnonzero(held_out))
    sites = {f"party-{site + 1}": _rows(whole, training[site::3]) for site in range(3)}
    results: list[dict[str, Any]] = []
    table = [["", "rows", "test accuracy", "epsilon", "seconds"]]

    def judge(who: str, model: TrainedModel) -> None:
        rows, accuracy, seconds = model.header.summary.rows, model.score(test), model.run.seconds
        privacy = model.header.guarantee
        results.append({"who": who, "rows": rows, "accuracy": accuracy, "privacy": privacy, "seconds": seconds})
        epsilon = f"{privacy['epsilon']:.3g}" if privacy else "none"
        table.append([who, str(rows), f"{accuracy:.1%}", epsilon, f"{seconds:.2f}"])

    with simulate(sites, "label", split="horizontal", allow="kernel", progress=show_progress) as study:
        for name, own in sites.items():
            judge(f"{name} alone", fit(own, "label"))
        for disclose in get_args(Mode):
            judge(f"together, --disclose {disclose}", study.train(disclose=disclose))
    judge("pooled, no privacy", fit(_rows(whole, training), "label"))
    show_result(
        args, {"results": results}, [*aligned(table), "A model with no epsilon has no noise, and can show rows."]
    )


def _rows(table: Table, rows: Indices) -> Table:
    return table_from({name: np.array(table.cells(name), object)[rows] for name in table.names})
