"""The models in a member's folder, and which of them a name stands for."""

import datetime
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import AwareDatetime, ConfigDict

from ppsvm_common.errors import BadInput
from ppsvm_common.schema import Schema
from ppsvm_common.spelling import cell_text
from ppsvm_common.study.config import STUDY_FILE
from ppsvm_common.study.job import ID_GLOB, Mode
from ppsvm_common.study.model_file import LATEST, Header, ModelName, header_fields, model_path
from ppsvm_common.text import listed, quoted

_SHORTEST_PREFIX = 4  # A shorter word would too often be the start of an id by chance.


class _Title(Schema):
    """The part of a header by which a model is found. It is much quicker to check than the whole."""

    model_config = ConfigDict(extra="ignore")

    created: AwareDatetime
    name: ModelName | None = None


_Part = TypeVar("_Part", Header, _Title)


@dataclass(frozen=True)
class StoredModel:
    """One line of a member's list of models."""

    name: str | None
    id: str
    created: datetime.datetime
    path: Path
    latest: bool
    disclose: Mode | None  # None if no study trained it.
    asked: dict[str, Any]  # The training options that were given, by keyword.
    tuned: bool
    scores: dict[str, float]
    validated: bool  # Whether the scores are of held-out rows. A private job estimates them even without those.
    epsilon: float | None
    weakness: str | None

    @property
    def flags(self) -> str:
        """What was asked, as it would be typed."""
        words = ["--disclose", self.disclose] if self.disclose and self.disclose != "model" else []
        for keyword, value in self.asked.items():
            words.append(f"--{keyword.replace('_', '-')}")
            if value is not True or keyword == "positive":
                words.append(_typed(value))
        return shlex.join(words)


def list_models(folder: Path) -> tuple[list[StoredModel], list[str]]:
    """List a member's models from the oldest, and a notice for each file that cannot be read."""
    if not (files := _model_files(folder)) and not (folder / STUDY_FILE).exists():
        raise BadInput(f"{folder} is not a member's folder.", "Give the coordinator's or a party's.")
    headers, faults = _read_headers(files, Header)
    latest = list(headers)[-1] if headers and not faults else None
    notices = [f"{fault} Until it is moved away, no model counts as the latest." for fault in faults]
    return [_listed(path, header, path == latest) for path, header in headers.items()], notices


def find_model(path: Path, name: str | None = None) -> Path:
    """A file stands for itself. A member's folder gives its latest model, or the newest with that name or id."""
    if not path.is_dir():
        if name is not None and path.exists():
            raise BadInput(f"{path} is a file, and a name chooses among the models of a member's folder.")
        return path
    files = {file.stem: file for file in _model_files(path)}
    if not files:
        raise BadInput(f"{path} holds no models.", "Give a model file, or the folder of a member that has trained one.")
    if name in files:
        return files[name]
    headers, faults = _read_headers(list(files.values()), _Title)
    if faults:  # That file may be the one that is meant.
        remedy = "Move that file away, or choose a model by its whole id."
        raise BadInput(f"cannot tell which model is meant: {faults[0]}", f"{remedy} {_choices(headers)}")
    if name is None or name == LATEST:
        return list(headers)[-1]
    if named := [file for file, header in headers.items() if header.name == name]:
        return named[-1]
    begun = {file: header for file, header in headers.items() if file.stem.startswith(name)}
    if len(name) < _SHORTEST_PREFIX or not begun:
        raise BadInput(f"{path} has no model {quoted(name)}.", _choices(headers))
    if len(begun) > 1:
        raise BadInput(f"{len(begun)} ids in {path} start with {quoted(name)}.", _choices(begun))
    return next(iter(begun))


def _model_files(folder: Path) -> list[Path]:
    pattern = model_path(folder, ID_GLOB)
    try:
        return sorted(file for file in pattern.parent.iterdir() if file.match(pattern.name))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise BadInput(f"cannot read {pattern.parent}: {error.strerror}.") from None


def _read_headers(files: list[Path], part: type[_Part]) -> tuple[dict[Path, _Part], list[str]]:
    """Return the headers from the oldest, and the faults of the files that have none."""
    headers, faults = {}, []
    for path in files:
        try:
            headers[path] = part.parse(header_fields(path), str(path))
        except BadInput as error:
            faults.append(error.text)
    return dict(sorted(headers.items(), key=lambda each: each[1].created)), faults


def _listed(path: Path, header: Header, latest: bool) -> StoredModel:
    validation, privacy = header.validation, header.privacy
    scores: dict[str, float] = {}
    if validation:
        scores = validation.figures()
    elif privacy:
        scores = privacy.model_dump(include={"accuracy", "baseline"}, exclude_none=True)
    if judged := validation or privacy:
        scores |= {name: estimate.value for name, estimate in judged.estimates.items()}
    asked = header.asked
    if "asked" not in header.model_fields_set:  # The first release did not record it.
        asked = header.options.model_dump(mode="json", exclude_defaults=True, exclude={"solver"})
    return StoredModel(
        name=header.name,
        id=path.stem,
        created=header.created,
        path=path,
        latest=latest,
        disclose=header.origin.disclose if header.origin else None,
        asked=asked,
        tuned=header.grid is not None,
        scores=scores,
        validated=validation is not None,
        epsilon=privacy.epsilon if privacy else None,
        weakness=header.weakness,
    )


def _typed(value: object) -> str:
    if isinstance(value, dict):
        return ",".join(f"{key}={_typed(each)}" for key, each in value.items())
    return ",".join(map(_typed, value)) if isinstance(value, list) else cell_text(value)


def _choices(headers: dict[Path, _Title]) -> str:
    names = [f"{each.name} ({file.stem})" if each.name else file.stem for file, each in reversed(headers.items())]
    return f"From the latest, there are: {listed(names, 10)}" if names else ""
