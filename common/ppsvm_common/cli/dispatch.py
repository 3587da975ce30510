"""From a command line to an exit code. Only the chosen command's module is loaded, so `--help` is instant."""

import argparse
import io
import json
import os
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from importlib import import_module
from typing import NamedTuple, NoReturn

from ppsvm_common.cli.output import Reported, discard, say, write_aside
from ppsvm_common.errors import BadInput, NotConverged, PpsvmError
from ppsvm_common.startup import lasting_objects
from ppsvm_common.system import ENDING_SIGNALS, LINUX

_EXIT_CODES = "exit codes: 0 done, 2 bad input, 3 refused by a party, 4 a party unreachable or lost, 5 not converged"
_GROUPS = {"party": "run a party", "study": "manage a study"}
_INTERRUPTED = 130
_READER_LEFT = 141  # As a shell reports SIGPIPE.


class Command(NamedTuple):
    """For a command whose last word is NAME, `add_NAME(parser)` declares the flags and `run_NAME(args)` runs it."""

    flags: str  # The module of `add_NAME`.
    module: str  # The module of `run_NAME`.
    summary: str
    json: bool = True  # Whether it has the flag --json.


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        # Looked up only when asked for, so that every other command also runs from source that is not installed.
        print(f"ppsvm {import_module('importlib.metadata').version('ppsvm')}")
        parser.exit()


@dataclass(frozen=True)
class Program:
    name: str
    description: str
    commands: Mapping[str, Command]

    def parser_for(self, argv: Sequence[str]) -> argparse.ArgumentParser:
        """Build a parser that lists every command, and knows the flags of the one that `argv` names."""
        parser = argparse.ArgumentParser(prog=self.name, description=self.description, epilog=_EXIT_CODES)
        parser.add_argument("--version", action=_Version, nargs=0, help="show the release and exit")
        groups = {"": parser.add_subparsers(title="commands", metavar="COMMAND", required=True)}
        typed = [word for word in argv if not word.startswith("-")]
        for name, command in self.commands.items():
            group, _, verb = name.rpartition(" ")
            if group not in groups:
                heading = groups[""].add_parser(group, help=_GROUPS[group])
                groups[group] = heading.add_subparsers(metavar="COMMAND", required=True)
            sentence = f"{command.summary[0].upper()}{command.summary[1:]}."
            own = groups[group].add_parser(verb, help=command.summary, description=sentence, allow_abbrev=False)
            if command.json:
                own.add_argument("--json", action="store_true", help="print the result as one JSON object")
            if name.split() in (typed[:1], typed[:2]):
                getattr(import_module(command.flags), f"add_{verb}")(own)
                own.set_defaults(module=command.module, function=f"run_{verb}")
        return parser

    def run(self, argv: Sequence[str], loading: Callable[[], AbstractContextManager[None]] = nullcontext) -> int:
        """Load one command's modules in the context `loading`, run it, and return its exit code."""
        try:
            with loading():
                args = self.parser_for(argv).parse_args(argv)
                command = getattr(import_module(args.module), args.function)
            command(args)
        except PpsvmError as error:
            say(f"error: {error}")
            if getattr(args, "json", False):
                converged = {"converged": False} if isinstance(error, NotConverged) else {}
                print(json.dumps({"error": str(error), "exit_code": error.exit_code, **converged}))
            return error.exit_code
        except Reported as reported:
            return reported.exit_code
        except MemoryError:
            say("error: the job needs more memory than this machine has. Use fewer rows or columns.")
            return BadInput.exit_code
        except KeyboardInterrupt:
            say("interrupted")
            return _INTERRUPTED
        return 0

    def main(self) -> NoReturn:
        """Run this process's command line, and exit."""
        # gRPC's own log repeats, in its words, failures that are reported here in ours.
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")
        # These signals act as Ctrl-C, so that daemons are stopped and temporary copies of a table are deleted.
        for ending in ENDING_SIGNALS:
            if signal.getsignal(ending) != signal.SIG_IGN:  # nohup ignores SIGHUP, and that must last.
                signal.signal(ending, lambda *_: signal.raise_signal(signal.SIGINT))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if isinstance(sys.stdout, io.TextIOWrapper):
            # Windows would write redirected output in a code page that loses letters.
            sys.stdout.reconfigure(encoding=None if LINUX else "utf-8", errors="backslashreplace")
        try:
            try:
                sys.exit(self.run(sys.argv[1:], lasting_objects))
            finally:  # argparse exits by itself, after --help or a wrong flag.
                write_aside("")
                if sys.stdout:
                    sys.stdout.flush()
        except BrokenPipeError:  # The reader has seen enough, as `head` does.
            discard(sys.stdout)
            sys.exit(_READER_LEFT)
