"""The `ppsvm` command: a party's commands, and those of the coordinator and of one table's owner."""

from ppsvm_common.cli.dispatch import Command, Program
from ppsvm_party.cli import PARTY_COMMANDS

COMMANDS = {
    "demo": Command("ppsvm.cli.demo", "three hospitals train together on a bundled table, in both modes"),
    "simulate": Command("ppsvm.cli.training", "split one table among real daemons, and train"),
    "fit": Command("ppsvm.cli.training", "train on one local table, with the same encoding and solvers"),
    "train": Command("ppsvm.cli.training", "run a study's training job, as its coordinator"),
    "tune": Command("ppsvm.cli.training", "choose C and gamma by cross-validation, and train the best"),
    "report": Command("ppsvm.cli.models", "describe a model on one self-contained HTML page"),
    "export": Command("ppsvm.cli.models", "write a model for ONNX Runtime or for LIBSVM"),
    "audit": Command("ppsvm.cli.simulation", "show what each curious member would recover of this table"),
    "split": Command("ppsvm.cli.simulation", "cut one table into a ready local study"),
    "study create": Command("ppsvm.cli.study", "make the coordinator's key and study.toml from the cards"),
    "study add": Command("ppsvm.cli.study", "add parties from their cards"),
    "study replace": Command("ppsvm.cli.study", "take parties' new cards in place of their old ones"),
    "study drop": Command("ppsvm.cli.study", "take parties out of the study"),
    "study answer": Command("ppsvm.cli.study", "score the rows that parties have waiting", json=False),
    **PARTY_COMMANDS,
    **{name: PARTY_COMMANDS[name]._replace(runs_in="ppsvm.cli.roles") for name in ("check", "study renew", "predict")},
}
PROGRAM = Program("ppsvm", "Train one SVM across organisations that may not pool their data.", COMMANDS)
run, main = PROGRAM.run, PROGRAM.main
