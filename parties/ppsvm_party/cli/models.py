"""The command `models`, and the choice of one model by any command."""

from dataclasses import asdict
from pathlib import Path

from ppsvm_common.cli.flags import Args
from ppsvm_common.cli.output import notify, say, show_result
from ppsvm_common.study.model_file import Model
from ppsvm_common.study.stored_models import StoredModel, find_model, list_models
from ppsvm_common.svm.verdicts import FIGURES
from ppsvm_common.text import aligned
from ppsvm_party.client.predictions import home_of

_SHOWN = ("auc", "accuracy", "balanced_accuracy", "rmse", "outside")
_WHEN = "%Y-%m-%d %H:%M"


def open_model(args: Args) -> tuple[Path, Model, Path]:
    """Return the file that the flags choose, its model, and the member's folder that it may belong to."""
    path = find_model(args.model, args.name)
    model = Model.load(path)
    if path != args.model:
        header = model.header
        named = f"{header.name} ({header.id})" if header.name else header.id
        say(f"Using the model {named}, trained {header.created.astimezone():{_WHEN}}.")
    return path, model, home_of(model, args.model)


def run_models(args: Args) -> None:
    models, notices = list_models(args.folder)
    notify(notices)
    records = [
        asdict(each) | {"created": each.created.isoformat(), "path": str(each.path), "flags": each.flags}
        for each in models
    ]
    lines = _lines(models) if models else [f"{args.folder} holds no models{' that can be read' if notices else ''}."]
    show_result(args, {"models": records, "notices": notices}, lines)


def _lines(models: list[StoredModel]) -> list[str]:
    shown = [name for name in _SHOWN if any(name in each.scores for each in models)]
    rows = [["name", "id", "trained", *(FIGURES[name][0] for name in shown), "epsilon", "notes"]]
    for each in models:
        mark = " " if each.validated else "*"
        scores = [f"{each.scores[name]:{FIGURES[name][1]}}{mark}" if name in each.scores else "- " for name in shown]
        epsilon = "no noise" if each.epsilon is None else f"{each.epsilon:.3g}"
        notes = ", ".join(["weak"] * bool(each.weakness) + ["tuned"] * each.tuned + ["latest"] * each.latest)
        rows.append([each.name or "-", each.id, f"{each.created.astimezone():{_WHEN}}", *scores, epsilon, notes or "-"])
    asked = ["asked", *(each.flags or "the defaults" for each in models)]
    lines = [f"{line}  {flags}" for line, flags in zip(aligned(rows), asked, strict=True)]
    if any(each.scores and not each.validated for each in models):
        lines.append("* Estimated from the training rows. The others are of held-out rows.")
    return lines
