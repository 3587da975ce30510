"""The noisy classes, encoding and population that a job paid for, which the coordinator keeps for later jobs."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat

from ppsvm_common.data.columns import Column
from ppsvm_common.data.encoding import Encoding, NumberColumn, Scale, Summary, TextColumn
from ppsvm_common.dictionary.entries import FeatureKind
from ppsvm_common.errors import BadInput
from ppsvm_common.files import atomic_write
from ppsvm_common.options import SvmOptions
from ppsvm_common.schema import Schema
from ppsvm_common.study.config import StudyConfig
from ppsvm_coordinator.private.population import Population

FOLDER = "figures"
_MOST_GROWTH = 1.5  # Of the rows, either way.
_MOST_SAVING = 4  # A job that would spend this many times more on its figures buys new ones.


class Bought(Schema):
    version: Literal[1] = 1
    terms: dict[str, str]
    rho: PositiveFloat
    summary: Summary
    for_kernels: bool = True  # Otherwise the clusters were skipped, which only a linear model can do without.
    read_as: dict[str, FeatureKind | None] = Field(default_factory=dict)  # By column.


@dataclass(frozen=True)
class Figures:
    path: Path
    bought: Bought
    population: Population
    borrowed: bool = False  # They are the whole study's, in a job of some of its parties.

    def __post_init__(self) -> None:
        population, width = self.population, self.bought.summary.encoding.features
        shapes = population.centres.shape, population.covariance.shape
        finite = all(np.isfinite(array).all() for array in vars(population).values())
        if not finite or shapes != ((*population.fractions.shape, width), (width, width)):
            raise ValueError("the population does not fit the encoding")

    @classmethod
    def of(
        cls,
        folder: Path,
        job: str,
        study: StudyConfig,
        rho: float,
        summary: Summary,
        population: Population,
        for_kernels: bool = True,
        columns: Sequence[Column] = (),
    ) -> Self:
        read_as = {column.name: column.read_as for column in columns}
        return cls(
            folder / FOLDER / f"{job}.npz",
            Bought(terms=study.result_digests(), rho=rho, summary=summary, for_kernels=for_kernels, read_as=read_as),
            population,
        )

    @classmethod
    def stored(cls, folder: Path, study: StudyConfig, columns: Sequence[Column]) -> list[Self]:
        """Those of this study that have all these columns, the newest first. A damaged file is only a miss."""
        found, terms = [], study.result_digests()
        for path in sorted((folder / FOLDER).glob("*.npz"), key=lambda path: -path.stat().st_mtime_ns):
            # zipfile and numpy raise a dozen kinds of error on damaged bytes.
            with contextlib.suppress(Exception), path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                bought = Bought.parse(arrays["bought"].tobytes(), str(path))
                known = {
                    (each.name, each.kind, bought.read_as.get(each.name)) for each in bought.summary.encoding.columns
                }
                if bought.terms == terms and all((each.name, each.kind, each.read_as) in known for each in columns):
                    found.append(cls(path, bought, Population(*(arrays[name] for name in Population.__annotations__))))
        return found

    def serves(self, rows: int, rho: float) -> bool:
        growth = rows / self.bought.summary.rows
        growth = max(1.0, growth) if self.borrowed else growth
        return 1 / _MOST_GROWTH <= growth <= _MOST_GROWTH and rho <= _MOST_SAVING * self.bought.rho

    def lacks_label(self, options: SvmOptions) -> bool:
        """Whether they were bought by a job that read the label in another way than this one does, or not at all."""
        summary = self.bought.summary
        return not summary.classes if options.classifies else options.regresses and not summary.target

    def with_label(self, classes: dict[str, int], target: NumberColumn | None, rows: int) -> Self:
        """Add what a later job has bought, on so many rows."""
        whole = self.bought.summary
        counts = tuple(max(1, round(count * whole.rows / rows)) for count in classes.values())
        added = {"target": target} if target else {"classes": tuple(classes), "class_counts": counts}
        return replace(self, bought=self.bought.model_copy(update={"summary": whole.model_copy(update=added)}))

    def discard(self) -> None:
        if not self.borrowed:
            self.path.unlink(missing_ok=True)

    def save(self) -> None:
        with atomic_write(self.path, private=True) as file:
            bought = np.frombuffer(self.bought.model_dump_json().encode(), np.uint8)
            np.savez(file, bought=bought, **vars(self.population))

    def for_job(self, columns: Sequence[Column], rows: int, scale: Scale) -> tuple[Summary, Population]:
        """Keep the job's columns, and bring the counts to its number of rows."""
        whole = self.bought.summary

        def grown(count: int) -> int:
            return min(rows, max(1, round(count * rows / whole.rows)))

        place = {column.name: at for at, column in enumerate(whole.encoding.columns)}
        places, kept = [place[column.name] for column in columns], list[NumberColumn | TextColumn]()
        for column in (whole.encoding.columns[at] for at in places):
            if column.kind == "number":
                kept.append(column.model_copy(update={"present": grown(column.present)}))
            else:
                kept.append(column.model_copy(update={"counts": {name: grown(n) for name, n in column.counts.items()}}))
        encoding = Encoding(rows=rows, scale=scale, columns=tuple(kept), clip=whole.encoding.clip)
        classes = dict(zip(whole.classes, map(grown, whole.class_counts), strict=True))
        summary = summary_of(encoding, classes, whole.target and whole.target.model_copy(update={"present": rows}))
        return summary, self.population.of_features(whole.encoding.features_of(places))


def summary_of(encoding: Encoding, classes: dict[str, int], target: NumberColumn | None = None) -> Summary:
    """The bound on the cells follows from their clipping, and so tells nothing of the rows."""
    if not encoding.features:
        cause = "There is nothing to train on: no column is numeric, and no level is common enough to be named."
        raise BadInput(cause, "Use more rows, fewer columns or a larger --dp-epsilon.")
    largest = max(map(encoding.clipped_bound, encoding.columns))
    bound_bits = int(np.ceil(np.log2(largest)))
    return Summary(
        encoding=encoding,
        classes=tuple(classes),
        class_counts=tuple(classes.values()),
        bound_bits=bound_bits,
        target=target,
    )
