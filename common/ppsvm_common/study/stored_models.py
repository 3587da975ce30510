"""The models in a member's folder, and which of them a name stands for."""

from pathlib import Path
from typing import NamedTuple

from ppsvm_common.errors import BadInput
from ppsvm_common.study.job import ID_GLOB
from ppsvm_common.study.model_file import LATEST, Header, model_path, read_header
from ppsvm_common.text import listed, quoted

_SHORTEST_PREFIX = 4  # A shorter word would too often be the start of an id by chance.


class StoredModels(NamedTuple):
    headers: dict[Path, Header]  # From the oldest to the latest.
    faults: list[str]  # One for each file that cannot be read.


def stored_models(folder: Path) -> StoredModels:
    headers, faults = {}, []
    for path in _model_files(folder):
        try:
            headers[path] = read_header(path)
        except BadInput as error:
            faults.append(error.text)
    return StoredModels(dict(sorted(headers.items(), key=lambda each: each[1].created)), faults)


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
    headers, faults = stored_models(path)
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


def _choices(headers: dict[Path, Header]) -> str:
    names = [f"{each.name} ({file.stem})" if each.name else file.stem for file, each in reversed(headers.items())]
    return f"From the latest, there are: {listed(names, 10)}" if names else ""
