"""A party's part of a model whose support vectors are private. The file never leaves the party's folder.

It holds every row that the party trained on: to be told which are support vectors would hint at their labels.
"""

import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.data.blocks import Block, LocalData
from ppsvm_common.errors import BadInput
from ppsvm_common.files import atomic_write
from ppsvm_common.study.model_file import model_path

FORMAT = 1
_BLOCK_PARTS = ("rows", "features", "values")


@dataclass(frozen=True)
class KeptRows:
    local: LocalData
    coefficients: Floats  # Signed, for the rows whose labels this party holds; zero for all but support vectors.

    def save(self, folder: Path, model_id: str) -> None:
        local = self.local
        blocks = enumerate(local.blocks)
        arrays: dict[str, Any] = {f"{part}_{at}": getattr(block, part) for at, block in blocks for part in _BLOCK_PARTS}
        with atomic_write(kept_path(folder, model_id), private=True) as file:
            np.savez(
                file,
                format=FORMAT,
                blocks=len(local.blocks),
                label_rows=local.label_rows,
                targets=local.targets,
                weights=local.weights,
                coefficients=self.coefficients,
                **arrays,
            )

    @classmethod
    def load(cls, folder: Path, model_id: str) -> Self:
        try:
            with np.load(kept_path(folder, model_id), allow_pickle=False) as stored:
                if stored["format"] != FORMAT:
                    cause = f"its rows of model {model_id} were stored by a later release."
                    raise BadInput(cause, "Upgrade ppsvm.", public=True)
                blocks = [Block(*(stored[f"{part}_{at}"] for part in _BLOCK_PARTS)) for at in range(stored["blocks"])]
                local = LocalData(blocks, stored["label_rows"], stored["targets"], stored["weights"])
                return cls(local, stored["coefficients"])
        except (OSError, KeyError, EOFError, zipfile.BadZipFile):
            cause = f"its rows of model {model_id} are missing or damaged."
            raise BadInput(cause, "Train again.", public=True) from None


def kept_path(folder: Path, model_id: str) -> Path:
    return model_path(folder, model_id).with_suffix(".rows")
