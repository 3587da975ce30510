"""Three commands serve two roles. The folder decides which half is loaded, so a party never loads the other's."""

from importlib import import_module
from pathlib import Path
from typing import Any

from ppsvm_common.cli.flags import Args
from ppsvm_common.study.config import COORDINATOR
from ppsvm_common.study.enrolment import is_party_folder
from ppsvm_party.cli import predict


def run_check(args: Args) -> None:
    import_module("ppsvm_party.cli.check" if is_party_folder(args.folder) else "ppsvm.cli.study").run_check(args)


def run_renew(args: Args) -> None:
    import_module("ppsvm_party.cli.enrolment" if is_party_folder(args.folder) else "ppsvm.cli.study").run_renew(args)


def run_predict(args: Args) -> None:
    def score(model: Any, table: Any, folder: Path, wait: float, site: Any) -> Any:
        # No real party has the coordinator's folder beside its own.
        local = (folder.resolve().parent / COORDINATOR).exists()
        half = import_module("ppsvm.simulation.scoring" if local else "ppsvm_party.client.predictions")
        return half.predict(model, table, folder, wait, site=site)

    predict.run_predict(args, score)
