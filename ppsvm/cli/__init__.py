"""The `ppsvm` command: a party's commands, and those of the coordinator and of one table's owner."""

from functools import partial

from ppsvm_common.cli.dispatch import Command, Program
from ppsvm_party.cli import PARTY_COMMANDS

_own = partial(Command, "ppsvm.cli.flags")
_of_model = partial(Command, "ppsvm.cli.model_flags", "ppsvm.cli.models")
COMMANDS = {
    "demo": _own("ppsvm.cli.demo", "three hospitals train together on a bundled table, in all three modes"),
    "simulate": _own("ppsvm.cli.training", "split one table among real daemons, and train"),
    "fit": _own("ppsvm.cli.training", "train on one local table, with the same encoding and solvers"),
    "train": _own("ppsvm.cli.training", "run a study's training job, as its coordinator"),
    "tune": _own("ppsvm.cli.training", "choose C and gamma by cross-validation, and train the best"),
    "describe": _own("ppsvm.cli.describe", "show each column and the classes, pooled and by site"),
    "evaluate": _own("ppsvm.cli.judging", "judge any model on a local table, or on the study's rows"),
    "compare": _own("ppsvm.cli.judging", "show what the other parties add to one party's own data"),
    "weights": _of_model("list a linear model's weights, or the importance of a kernel model's columns"),
    "report": _of_model("describe a model on one self-contained HTML page"),
    "export": _of_model("write a model for ONNX Runtime or for LIBSVM"),
    "audit": _own("ppsvm.cli.simulation", "show what each curious member would recover of this table"),
    "split": _own("ppsvm.cli.simulation", "cut one table into a ready local study"),
    "study create": _own("ppsvm.cli.study", "make the coordinator's key and study.toml from the cards"),
    "study add": _own("ppsvm.cli.study", "add parties from their cards"),
    "study replace": _own("ppsvm.cli.study", "take parties' new cards in place of their old ones"),
    "study drop": _own("ppsvm.cli.study", "take parties out of the study"),
    "study amend": _own("ppsvm.cli.study", "change the study's dictionary, address or host"),
    "study serve": _own("ppsvm.cli.study", "run the coordinator's daemon: take calls, and answer queries", json=False),
    "study answer": _own("ppsvm.cli.study", "score the rows that parties have waiting", json=False),
    **PARTY_COMMANDS,
    **{name: PARTY_COMMANDS[name]._replace(module="ppsvm.cli.roles") for name in ("check", "study renew", "predict")},
}
PROGRAM = Program("ppsvm", "Train one SVM across organisations that may not pool their data.", COMMANDS)
run, main = PROGRAM.run, PROGRAM.main
