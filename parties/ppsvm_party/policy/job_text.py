"""A job as its log and an approval show it. The options come from the job's schema, so none can be left out."""

import datetime
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ppsvm_common.data.columns import Column
from ppsvm_common.files import trying_to
from ppsvm_common.schema import Schema
from ppsvm_common.study.enrolment import short_fingerprint
from ppsvm_common.study.job import Scoring, Training
from ppsvm_common.text import quoted
from ppsvm_party.site import Site


def describe_site(site: Site) -> dict[str, Any]:
    """What the daemon serves. A table goes by its time, since a digest or a size could confirm a guess of a row."""
    versions = {}
    for name, own in zip(site.config.tables, site.tables, strict=True):
        with trying_to("read one of its tables"):
            changed = datetime.datetime.fromtimestamp((site.folder / name).stat().st_mtime, datetime.UTC)
        versions[name] = {"rows": own.info.rows, "modified": changed.isoformat(timespec="milliseconds")}
    settings = site.config.model_dump(exclude={"version", "proxy"})  # A proxy's URL may hold a password.
    return {"study": short_fingerprint(site.study), **settings, "tables": versions}


def describe_task(task: Training | Scoring, site: Site) -> str:
    if isinstance(task, Scoring):
        return f"score {task.query.rows:,} rows for {_party(task.client, site)} with model {task.query.model}"
    return _describe_training(task) + (f", among only {', '.join(map(quoted, task.parties))}" if task.parties else "")


def _describe_training(task: Training) -> str:
    if task.goal != "model":
        what = "describe" if task.goal == "description" else "evaluate a model on"
        return f"{what} {len(task.columns):,} columns with --disclose {task.disclose}"
    verb = "train" if task.selection is None else "tune" if task.selection.tunes else "validate and train"
    costs = ", ".join(f"{cost:g}" for cost in (task.selection and task.selection.C) or [task.options.C])
    weight = f" --weight {quoted(task.weight)}" if task.weight else ""
    return (
        f"{verb} {task.options.type} ({task.options.kernel} kernel, C = {costs}) on {len(task.columns):,} columns "
        f"with --disclose {task.disclose} --scale {task.scale}{weight}"
    )


def own_columns(task: Training, site: Site) -> list[str]:
    """Return the quoted names of the columns that the job reads at this party."""
    headers = {header for own in site.tables for header in own.info.headers}
    return [quoted(column.header) for column in task.columns if column.held_in(site.index, headers)]


def task_options(task: Training | Scoring, site: Site) -> dict[str, Any]:
    """Every field of the task as JSON, by its path. The SVM's options go by their bare names, if those are free."""
    fields, options = dict(_fields(task)), {}
    for path, value in fields.items():
        bare = path.removeprefix("options.")
        options[path if bare in fields else bare] = value
    if isinstance(task, Training):
        options["columns"] = _grouped(task.columns, site)
    return options


def options_text(options: Mapping[str, Any]) -> str:
    """Values are spelled in JSON, so that a name which someone else chose cannot pass for another option."""
    return " ".join(f"{path}={json.dumps(value, ensure_ascii=False)}" for path, value in options.items())


def _fields(record: Schema, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, plain in record.model_dump(mode="json").items():
        if isinstance(value := getattr(record, name), Schema):
            yield from _fields(value, f"{prefix}{name}.")
        else:
            yield prefix + name, plain


def _grouped(columns: Sequence[Column], site: Site) -> list[dict[str, Any]]:
    """List together the columns that differ only in name."""
    groups: dict[str, dict[str, Any]] = {}
    for column in columns:
        shared = column.model_dump(mode="json", exclude={"name", "header"})
        named = {**shared, "holders": [_party(holder, site) for holder in column.holders]}
        name = column.name if column.name == column.header else {"name": column.name, "header": column.header}
        groups.setdefault(json.dumps(named), {**named, "names": []})["names"].append(name)
    return list(groups.values())


def _party(index: int, site: Site) -> str:
    return site.study.party_names[index] if index < len(site.study.parties) else "nobody"
