"""The model file: a versioned JSON header and plain arrays in one uncompressed .npz archive."""

import io
import json
import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, AwareDatetime, Field, JsonValue, NonNegativeFloat, NonNegativeInt

from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.data.columns import Column
from ppsvm_common.data.encoding import Summary
from ppsvm_common.data.labels import LabelGroups
from ppsvm_common.dictionary.entries import NO_DICTIONARY, Dictionary, SiteColumns
from ppsvm_common.dictionary.file_shape import FileShape
from ppsvm_common.dictionary.reading import ReadTable
from ppsvm_common.errors import BadInput
from ppsvm_common.files import atomic_write, read_file
from ppsvm_common.options import Kernel, SvmOptions
from ppsvm_common.schema import Schema
from ppsvm_common.steps import in_plain_words
from ppsvm_common.study.config import Partition
from ppsvm_common.study.job import Id, Mode
from ppsvm_common.svm.calibration import Platt
from ppsvm_common.svm.metrics import Estimate, Grid, Reworded, Validation
from ppsvm_common.svm.outputs import OutputLayout, Voting
from ppsvm_common.svm.predictor import Predictor
from ppsvm_common.svm.selection import Selection
from ppsvm_common.tables import Table

FORMAT = 2
LATEST = "latest"  # Stands for a member's newest model.
MAX_MODEL_BYTES = 1 << 30
_ARRAYS = {"coefficients": np.float64, "intercepts": np.float64, "centres": np.float64, "class_sizes": np.int64}


def _check_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,63}", name) or name == LATEST:
        raise ValueError(f'use up to 64 letters, digits and _.- and not the word "{LATEST}"')
    return name


ModelName = Annotated[str, AfterValidator(_check_name)]


@dataclass(frozen=True)
class Cost:
    """What one stage of a job cost. Bytes are message payloads in both directions, over all parties."""

    stage: Annotated[str, AfterValidator(in_plain_words)]
    seconds: float
    bytes: int
    rounds: int


class Run(Schema):
    seconds: NonNegativeFloat
    iterations: NonNegativeInt  # The solver's steps for the published model.
    costs: tuple[Cost, ...] = ()
    # (iteration, the violation that `tol` bounds) for the slowest output. On shares no such figure is opened.
    convergence: tuple[tuple[NonNegativeInt, float], ...] = ()
    notices: tuple[Reworded, ...] = ()


class Origin(Schema):
    """The study that trained a model."""

    study: str
    fingerprint: str
    coordinator: str
    parties: tuple[str, ...]
    partition: Partition
    disclose: Mode
    min_rows: int
    columns: tuple[Column, ...]


class Privacy(Schema):
    """What a job under --disclose model charged each party, and the noisy score with which it ended."""

    epsilon: NonNegativeFloat
    delta: float
    rho: NonNegativeFloat  # The same cost, in the unit in which the costs of jobs add up.
    figures_rho: NonNegativeFloat = 0  # The part that bought figures which later jobs reuse.
    # For new rows, from the training rows' scores, each less its own pull on the model. As `Validation.estimates`.
    estimates: dict[str, Estimate] = Field(default_factory=dict)
    # These three are a classifier's.
    accuracy: float | None = None
    baseline: float | None = None  # The accuracy of always predicting the most common class.
    accuracy_noise: NonNegativeFloat | None = None  # The deviation of the noise in `accuracy`.

    @property
    def guarantee(self) -> dict[str, float]:
        """The job's epsilon and delta, as other programs are told them."""
        return {"epsilon": self.epsilon, "delta": self.delta}


class Header(Schema):
    format: Literal[2] = 2
    id: Id
    created: AwareDatetime
    name: ModelName | None = None
    asked: dict[str, JsonValue] = Field(default_factory=dict)  # The training options that were given, by keyword.
    options: SvmOptions
    kernel: Kernel
    summary: Summary
    label: str | None
    label_groups: LabelGroups = Field(default_factory=dict)
    # How raw rows are read. A model from format 1 has none, and reads them plainly.
    dictionary: Dictionary | None = None
    file_shape: FileShape | None = None
    voting: Voting = "one-against-one"
    origin: Origin | None = None
    # The support vectors and their coefficients are with the parties, so the file cannot score on its own.
    private: bool = False
    # In a copy made by `train --model`: the member's folder through which a private model scores.
    home: str | None = None
    selection: Selection | None = None
    validation: Validation | None = None
    grid: Grid | None = None
    platt: Platt | None = None
    # If set, the scores decide the class even if there are probabilities. It is the solver's score at which the
    # threshold was put, and has been taken off the intercept: a row is positive above zero, as in any model.
    threshold: float | None = None
    weakness: str | None = None  # A sentence, if the model is not clearly better than a guess.
    privacy: Privacy | None = None  # If set, every figure in this file that depends on the rows is noisy.
    run: Run | None = None  # The parties' copies are sent before the run is over, and lack it.

    @property
    def outputs(self) -> int:
        """The number of scores for each row."""
        return self.options.outputs(len(self.summary.classes))

    @property
    def layout(self) -> OutputLayout:
        return OutputLayout(len(self.summary.classes), self.voting)

    @property
    def predicts_most_probable(self) -> bool:
        return self.platt is not None and self.threshold is None

    @property
    def guarantee(self) -> dict[str, float] | None:
        return self.privacy.guarantee if self.privacy else None

    @property
    def is_weighted(self) -> bool:
        """Whether it was meant to give up accuracy for the sake of some class."""
        return bool(self.options.class_weight) or self.threshold is not None

    @property
    def scoring_mode(self) -> Mode:
        """The consent that scoring through the study needs. Without clipping, a bound on the new cells is opened."""
        return "kernel" if self.private else "model" if self.summary.encoding.clip else "exact-model"

    @property
    def inputs(self) -> list[str]:
        """The columns of a raw table that the model needs."""
        return (self.dictionary or NO_DICTIONARY).inputs(column.name for column in self.summary.encoding.columns)

    def read(self, table: Table, site: SiteColumns | None = None, party: str | None = None) -> Table:
        """Read a raw table as the training table was read. `site` and `party` are for one party's own tables."""
        if self.dictionary is None:
            return table
        if self.file_shape:
            self.file_shape.check_positions(table)
            table = self.file_shape.applied_to(table)
        # Where two parties have one header, each column goes by "party:header".
        prefix, entries = f"{party}:", self.dictionary.columns
        own = {name.removeprefix(prefix): entries[name] for name in entries if party and name.startswith(prefix)}
        return ReadTable(table, self.dictionary.with_entries(own), site, stored=True)

    def columns_with_client(self, client: int, wanted: Sequence[int]) -> list[Column]:
        """The model's columns when new rows are scored: the client then also holds all but the `wanted`."""
        assert self.origin is not None  # Only a study's model scores through it.
        columns = list(self.origin.columns)
        for index in set(range(len(columns))).difference(wanted):
            columns[index] = columns[index].model_copy(update={"holders": tuple({*columns[index].holders, client})})
        return columns


@dataclass(frozen=True)
class Model:
    header: Header
    predictor: Predictor  # For a private model, an expansion without centres.

    @classmethod
    def from_bytes(cls, raw: bytes, source: str) -> Self:
        fields, arrays = _unpack(io.BytesIO(raw), source)
        header = Header.parse(fields, source)
        if not set(arrays) <= set(_ARRAYS) or not {"coefficients", "intercepts"} <= set(arrays):
            raise BadInput(f"{source} is damaged: it holds the wrong arrays.")
        if any(array.dtype != _ARRAYS[name] for name, array in arrays.items()):
            raise BadInput(f"{source} is damaged: an array has the wrong type.")
        predictor = Predictor(kernel=header.kernel, voting=header.voting, **arrays)
        if (predictor.features, len(predictor.intercepts)) != (header.summary.encoding.features, header.outputs):
            raise BadInput(f"{source} is damaged: its arrays do not fit its header.")
        layout = header.layout
        if layout.classes == 1 or layout.against_rest != (layout.classes > 2 and header.options.solver == "surrogate"):
            raise BadInput(f"{source} is damaged: its outputs do not fit its classes.")
        if header.platt and (len(header.platt.slopes) != header.outputs or not layout.classes):
            raise BadInput(f"{source} is damaged: its probabilities do not fit its classes.")
        return cls(header, predictor)

    @classmethod
    def load(cls, path: Path) -> Self:
        raw = read_file(path)
        try:
            return cls.from_bytes(raw, str(path))
        except BadInput as error:
            raise replace(error, public="its copy of the model is damaged, or from a later release.") from None

    def to_bytes(self) -> bytes:
        arrays = {name: array for name in _ARRAYS if (array := getattr(self.predictor, name)) is not None}
        buffer = io.BytesIO()
        np.savez(buffer, header=np.frombuffer(self.header.model_dump_json().encode(), np.uint8), **arrays)
        return buffer.getvalue()

    @property
    def holds_rows(self) -> bool:
        """Whether the centres are training rows, as in a model of one table. A study's are synthetic landmarks."""
        return self.header.origin is None and self.predictor.centres is not None

    @property
    def confidential(self) -> bool:
        """Whether even a copy or an export is for its owner alone: it holds rows, or is a study's and has no noise."""
        return self.holds_rows or (self.header.origin is not None and self.header.privacy is None)

    def save(self, path: Path, *, private: bool = True) -> None:
        with atomic_write(path, private=private) as file:
            file.write(self.to_bytes())

    def probabilities(self, scores: Floats) -> Floats:
        """Return (rows, classes), in the order of the header's classes."""
        if self.header.platt is None:
            raise BadInput("This model gives no probabilities.", "Train it with --probability.")
        return self.header.platt.probabilities(scores, self.header.layout)

    def winners(self, scores: Floats) -> Indices:
        """Return each row's class index: by its scores or, if the model says so, the most probable one."""
        if self.header.predicts_most_probable:
            return np.asarray(self.probabilities(scores).argmax(axis=1))
        return self.header.layout.winners(scores)

    def predictions(self, scores: Floats) -> NDArray[Any]:
        """Return each row's label text or fitted value, or for one-class 1 inside and -1 outside."""
        classes = self.header.summary.classes
        if classes:
            return np.array(classes, object)[self.winners(scores)]
        return np.where(scores[:, 0] > 0, 1, -1) if self.header.options.type == "one-class" else scores[:, 0]


def header_fields(path: Path) -> dict[str, Any]:
    """Read a model's header, unchecked, and none of its arrays."""
    try:
        with path.open("rb") as file:
            return _unpack(file, str(path), header_only=True)[0]
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}.") from None


def _unpack(file: BinaryIO, source: str, *, header_only: bool = False) -> tuple[dict[str, Any], dict[str, Any]]:
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > file.seek(0, io.SEEK_END):
                raise ValueError("compressed")
        file.seek(0)
        with np.load(file, allow_pickle=False) as stored:
            arrays = {name: stored[name] for name in (["header"] if header_only else stored)}
        fields = json.loads(arrays.pop("header").tobytes())
        version = fields["format"]
        if version == 1:
            fields, version = _from_format_1(fields), FORMAT
    except Exception:  # zipfile and numpy raise a dozen kinds on damaged bytes.
        raise BadInput(f"{source} is not a ppsvm model, or it is damaged.") from None
    if version != FORMAT:
        raise BadInput(f"{source} has model format {version!r}, and this release reads 1 and 2.", "Upgrade ppsvm.")
    return fields, arrays


def _from_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    """In format 1, the mode "model" had no noise."""
    if (fields.get("origin") or {}).get("disclose") == "model":
        fields["origin"]["disclose"] = "exact-model"
    return fields | {"format": FORMAT}


def model_path(folder: Path, model_id: str) -> Path:
    """Where a member keeps a published model."""
    return folder / "models" / f"{model_id}.ppsvm"
