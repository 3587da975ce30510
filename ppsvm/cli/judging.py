"""The commands that judge: evaluate, and compare."""

from ppsvm.api.judging import judge_table
from ppsvm.api.model import TrainedModel
from ppsvm.cli import records
from ppsvm.cli.privacy_text import describe_balances, show_forecast, state_cost
from ppsvm.cli.validation_text import estimate_lines, validation_json
from ppsvm.report.formats import privacy_cost
from ppsvm_common.cli.flags import Args, file_options
from ppsvm_common.cli.output import notify, say, show_result
from ppsvm_common.study.model_file import Model, Privacy
from ppsvm_common.study.stored_models import find_model
from ppsvm_common.svm.verdicts import FIGURES, weakness, with_interval
from ppsvm_common.tables.options import NO_OPTIONS
from ppsvm_common.text import aligned, quoted
from ppsvm_party.client.predictions import home_of, own_config, read_rows


def run_evaluate(args: Args) -> None:
    path = find_model(args.model, args.name)
    model = Model.load(path)
    header, trained, privacy = model.header, TrainedModel(model, home_of(model, path)), None
    left, budget_lines = describe_balances({})
    if args.source.is_dir():
        records.refuse(args, ["by"], "is for a table. A horizontal study gives its figures by site.")
        study = records.study_in(args.source)
        args.disclose = args.disclose or "model"
        if args.dry_run:
            show_forecast(args, study.forecast("evaluate", args.disclose, records.settings_of(args), trained))
            return
        validation, privacy, notices = study.judge(
            trained, args.disclose, records.settings_of(args), args.send_rows, state_cost
        )
        left, budget_lines = describe_balances(study.balances)
    else:
        unused = ["disclose", "dp_epsilon", "parties", "send_rows", "dry_run"]
        records.refuse(args, unused, "needs a coordinator's folder.")
        own = own_config(model, trained.home)
        table, trained.wait = read_rows(model, args.source, own, file_options(args, own or NO_OPTIONS)), args.wait
        if own and header.origin and (header.private or header.origin.partition != "horizontal"):
            say('What this party lacks comes through the study, while its coordinator runs "ppsvm study serve".')
        predictions = trained.predictions(table)
        validation, notices = judge_table(predictions, args.by), [*predictions.table.notices, *predictions.notices()]
    weak = weakness(validation.estimates, header.summary, weighted=header.is_weighted)
    notify(notices)
    event = f", for the class {quoted(header.summary.classes[1])}" if len(header.summary.classes) == 2 else ""
    lines = [
        *filter(None, [weak]),
        f"Model {header.name or header.id} on {validation.rows:,} rows{event}:",
        *estimate_lines(validation, header),
        *_spent(privacy),
        *budget_lines,
    ]
    result = {"id": header.id, **validation_json(validation), "weakness": weak, "notices": notices}
    show_result(args, result | left | {"privacy": privacy and privacy.guarantee}, lines)


def run_compare(args: Args) -> None:
    study = records.study_in(args.folder)
    settings = records.settings_of(args, validate=True)
    if args.dry_run:
        show_forecast(args, study.forecast("compare", args.disclose, settings, args.party))
        return
    found = study.contrast(args.party, args.disclose, settings, state_cost)
    notify(found.notices)
    table = [["", f"{args.party} alone", "together", "difference"]]
    for name, gain in found.gains.items():
        sides = (with_interval(name, side.estimates[name]) for side in found.validations)
        table.append([FIGURES[name][0], *sides, with_interval(name, gain, sign="+")])
    models = {"alone": found.alone.header, "together": found.together.header}
    left, budget_lines = describe_balances(study.balances)
    lines = [
        f"Both models were validated alike on the same {found.validations[0].rows:,} rows. In brackets, 95% intervals.",
        *aligned(table),
        *_spent(found.privacy),
        *budget_lines,
        "Models: " + ", ".join(f"{header.name or header.id} ({which})" for which, header in models.items()),
    ]
    result = {
        which: {"id": header.id, **validation_json(validation)}
        for (which, header), validation in zip(models.items(), found.validations, strict=True)
    }
    gains = {name: gain.model_dump() for name, gain in found.gains.items()}
    privacy = found.privacy and found.privacy.guarantee
    show_result(args, result | left | {"gains": gains, "privacy": privacy, "notices": found.notices}, lines)


def _spent(privacy: Privacy | None) -> list[str]:
    return [f"Privacy: this spent {privacy_cost(privacy.epsilon, privacy.delta)}."] if privacy else []
