"""A party's commands."""

from pathlib import Path

from ppsvm.cli import flags, ledger
from ppsvm.cli.flags import Args
from ppsvm.cli.output import notify, show_result


def add_commands(commands: "flags.Commands") -> None:
    party = commands.add_parser("party", help="run a party").add_subparsers(metavar="COMMAND", required=True)
    _add_init(party)
    ledger.add_commands(party)
    serve = flags.add_command(party, "serve", _serve, "run the daemon beside this party's table", json=False)
    serve.add_argument("--until-stdin-closes", action="store_true", help="stop when the starting program ends")
    health = flags.add_command(party, "health", _health, "exit 0 if this party's daemon is serving", json=False)
    for parser in serve, health:
        parser.add_argument("folder", type=Path, metavar="DIR", help="the party's folder")


def _add_init(commands: "flags.Commands") -> None:
    init = flags.add_command(commands, "init", _init, "make a party's key, its config, and a card for the coordinator")
    init.add_argument("folder", type=Path, metavar="DIR", help="the party's new folder")
    init.add_argument("--name", help="by which the study knows this party (default: the folder's name)")
    init.add_argument(
        "--table", type=Path, action="append", required=True, help="this party's table, read in place (repeatable)"
    )
    init.add_argument("--address", required=True, metavar="HOST:PORT", help="where the coordinator dials this party")
    init.add_argument("--listen", metavar="HOST:PORT", help="such as 0.0.0.0:7443 (default: loopback, on that port)")
    init.add_argument(
        "--allow",
        choices=flags.MODES,
        default="model",
        help="model (default), or also kernel, which lets the coordinator largely rebuild the table",
    )


def _init(args: Args) -> None:
    from ppsvm_common.net.transport import is_loopback
    from ppsvm_party.enrolment import init_party

    name = args.name or args.folder.resolve().name
    settings = {"allow": args.allow} | ({"listen": args.listen} if args.listen else {})
    card = init_party(args.folder, name, args.address, args.table, settings)
    if not (args.listen or is_loopback(args.address)):
        notify(["The daemon will listen on loopback only. For other machines to reach it, set `listen` in party.toml."])
    lines = [
        f"Made party {name}. Its key never leaves {args.folder}.",
        f"Send {card} to the coordinator; it is public. When study.toml comes back, run:",
        f"  ppsvm study join {args.folder} study.toml",
    ]
    show_result(args, {"name": name, "card": str(card)}, lines)


def _serve(args: Args) -> None:
    import asyncio

    from ppsvm_party.server.daemon import serve
    from ppsvm_party.site import Site

    def ready(site: Site) -> None:
        print(f'{site.name} ready on {site.config.listen}; allows "{site.config.allow}"', flush=True)

    asyncio.run(serve(args.folder, ready, until_stdin_closes=args.until_stdin_closes))


def _health(args: Args) -> None:
    import asyncio

    from ppsvm_party.server.health import check_health

    asyncio.run(check_health(args.folder))
