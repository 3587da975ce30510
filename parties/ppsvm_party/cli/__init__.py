"""Every command that a party runs. `python -m ppsvm_party` offers these alone, and `ppsvm` offers them too."""

from functools import partial

from ppsvm_common.cli.dispatch import Command, Program

_own = partial(Command, "ppsvm_party.cli.flags")
_ENROLMENT, _DAEMON = "ppsvm_party.cli.enrolment", "ppsvm_party.cli.daemon"

PARTY_COMMANDS = {
    "predict": _own("ppsvm_party.cli.predict", "score a table: offline if the model allows, else through its study"),
    "models": _own("ppsvm_party.cli.models", "list a member's models: what was asked, their scores and epsilon"),
    "check": _own("ppsvm_party.cli.check", "list every problem that would stop a job; no data moves"),
    "dictionary": _own("ppsvm_party.cli.dictionary", "draft a data dictionary from one table"),
    "party init": _own(_ENROLMENT, "make a party's key, its config, and a card for the coordinator"),
    "party serve": _own(_DAEMON, "run the daemon beside this party's table", json=False),
    "party health": _own(_DAEMON, "exit 0 if this party's daemon could take a job now", json=False),
    "party log": _own("ppsvm_party.cli.log", "verify, show or rotate the log of what was asked, disclosed and refused"),
    "party budget": _own("ppsvm_party.cli.budget", "show this party's privacy budget: spent, left, and on what"),
    "party approve": _own(_DAEMON, "show and approve the exact job that the ledger refused"),
    "study join": _own(_ENROLMENT, "as a party, check a study's fingerprint and consent to it"),
    "study show": _own(_ENROLMENT, "print a study's terms, members and fingerprint"),
    "study renew": _own(_ENROLMENT, "make this member a new key and certificate"),
}
PARTY_PROGRAM = Program("python -m ppsvm_party", "Take part in a ppsvm study, as a party.", PARTY_COMMANDS)
