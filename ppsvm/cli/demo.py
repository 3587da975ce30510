"""demo."""

import dataclasses

from ppsvm.cli import flags
from ppsvm.cli.flags import Args
from ppsvm.cli.output import say, show_progress, show_result


def add_commands(commands: "flags.Commands") -> None:
    flags.add_command(commands, "demo", _demo, "three hospitals train together on a bundled table, in both modes")


def _demo(args: Args) -> None:
    from ppsvm.demo import CREDIT, run_demo
    from ppsvm.simulation.simulator import OWNERS_POLICY, consent_text
    from ppsvm_common.study.description import Policy

    say(f"Three daemons on this machine each get a third of the training rows of: {CREDIT}.")
    say(consent_text(Policy.parse({"allow": "kernel"} | OWNERS_POLICY, "the demo")))
    say("The first run also compiles the solvers, which takes up to a minute.")
    lines = list(run_demo(show_progress))
    table = [f"{line.who:<30}{line.rows:>6}{line.accuracy:>15.1%}{line.seconds:>9.2f}" for line in lines]
    heading = f"{'':<30}{'rows':>6}{'test accuracy':>15}{'seconds':>9}"
    show_result(args, {"results": [dataclasses.asdict(line) for line in lines]}, [heading, *table])
