"""The command `dictionary`."""

from ppsvm_common.cli.flags import Args, check_outputs, file_options
from ppsvm_common.cli.output import notify, show_result
from ppsvm_common.errors import BadInput
from ppsvm_common.files import atomic_write
from ppsvm_common.study.policy import DEFAULT_MIN_ROWS
from ppsvm_common.tables import read_table
from ppsvm_party.dictionary_draft import Draft


def run_dictionary(args: Args) -> None:
    if args.out:
        check_outputs([args.out], [args.table])
        if args.out.exists():
            raise BadInput(f"{args.out} exists, and may hold your corrections.", "Choose another --out, or remove it.")
    table = read_table(args.table, file_options(args), known=[args.id, args.label or args.id])
    draft = Draft(table, args.id, args.label, DEFAULT_MIN_ROWS)
    text = draft.text()
    notify(draft.notices)
    if args.out:
        with atomic_write(args.out) as file:
            file.write(text.encode())
    written = [f"Wrote {args.out}. Read and correct it before you share it."] if args.out else text.splitlines()
    show_result(args, {"dictionary": text, "notices": draft.notices}, written)
