"""Models that have arrived but are not yet known to be published. They wait in staged/, outside models/."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ppsvm_common.errors import BadInput
from ppsvm_common.files import trying_to
from ppsvm_common.study.job import ID_GLOB
from ppsvm_common.study.model_file import Model, model_path


@dataclass(frozen=True)
class Staging:
    party_folder: Path

    def folder(self, model_id: str) -> Path:
        """Return the folder that stands in for the party's own until the model is stored or discarded."""
        return self.party_folder / "staged" / model_id

    def waiting(self) -> list[str]:
        folders = (self.party_folder / "staged").glob("*")
        return sorted(folder.name for folder in folders if re.fullmatch("[0-9a-f]{16}", folder.name))

    def store(self, model_id: str) -> None:
        """Move the files into models/, the model itself last. After a crash, this can be done again."""
        model = model_path(self.party_folder, model_id)
        staged = model_path(self.folder(model_id), model_id).parent.glob(f"{model_id}.*")
        with trying_to("write to its models/ folder"):
            model.parent.mkdir(exist_ok=True)
            for path in sorted(staged, key=lambda path: path.name == model.name):
                os.replace(path, model.with_name(path.name))
        self.discard(model_id)

    def discard(self, model_id: str) -> None:
        with trying_to("write to its staged/ folder"):
            shutil.rmtree(self.folder(model_id))


def stored_models(party_folder: Path) -> Iterator[Model]:
    """Yield the models in models/ that can be read."""
    for path in model_path(party_folder, "any").parent.glob(f"{ID_GLOB}.ppsvm"):
        with contextlib.suppress(BadInput):
            yield Model.load(path)
