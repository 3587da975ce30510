"""A description from Python: of a study's rows, or of one local table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ppsvm.api.options import Settings
from ppsvm.column_roles import ColumnRoles
from ppsvm.event_loop import wait_for
from ppsvm.report.formats import privacy_cost
from ppsvm_common.data.columns import describe_columns, job_dictionary
from ppsvm_common.data.labels import class_cells, unused_groups
from ppsvm_common.data.statistics import Statistics
from ppsvm_common.study.config import Membership
from ppsvm_common.study.policy import DEFAULT_MIN_ROWS
from ppsvm_common.sums.queries import LABEL
from ppsvm_common.tables import Table
from ppsvm_common.text import listed, printable
from ppsvm_coordinator.description.exact import pooled_exactly
from ppsvm_coordinator.description.job import binary_places, local_scope
from ppsvm_coordinator.description.notes import notes_on
from ppsvm_coordinator.description.records import CellFigures, ColumnProfile, Noisy, Outlay, Profile, Reading
from ppsvm_coordinator.description.reuse import describe
from ppsvm_coordinator.description.sample import made_up
from ppsvm_coordinator.description.store import Kept
from ppsvm_coordinator.description.text import lines_of
from ppsvm_coordinator.plan import Request
from ppsvm_coordinator.protocol.session import Watch

_OPTIONS = ("type", "drop", "keep", "categorical", "dp_epsilon", "parties")


def description_settings(options: dict[str, Any]) -> Settings:
    if unknown := options.keys() - set(_OPTIONS):
        raise TypeError(f"describe has no option {min(unknown)!r}")
    return Settings.of(options)


@dataclass(frozen=True, repr=False)
class TableDescription:
    """It prints as `ppsvm describe` does. Each figure has a `value`, and a `noise` that is 0 if it is exact."""

    kept: Kept
    remarks: Sequence[str] = ()  # On the age of the figures.

    @classmethod
    def of_study(
        cls, membership: Membership, request: Request, watch: Watch, *, again: bool, for_sample: bool = False
    ) -> Self:
        return cls(*wait_for(describe(membership, request, watch, again=again, for_sample=for_sample)))

    @classmethod
    def of_table(cls, table: Table, roles: ColumnRoles, settings: Settings) -> Self:
        read, options, stats = roles.read(table), settings.options, Statistics()
        columns, notices = roles.plan(read, settings.columns)
        roles.check_label(read, options)
        table = read.table.with_entries(job_dictionary(read.table.dictionary, columns).columns)
        every_row, scope = np.arange(table.rows), local_scope(options, settings.columns)
        stats.add_cells(table, every_row, dict(enumerate(columns)))
        if options.classifies and roles.label:
            stats.add_classes(class_cells(table, roles.label, roles.label_groups), every_row)
        declared = bool(read.declared.classes_of(roles.label))
        summary = stats.summarize(columns, table.rows, "standard", DEFAULT_MIN_ROWS, declared=declared)
        missing = dict.fromkeys(range(len(columns)), table.rows)
        for (at, _), rows in stats.levels.items():
            missing[at] -= rows
        measured = pooled_exactly(summary, missing)
        if scope.label_as == "quantity" and roles.label:
            values = table.numbers(roles.label)
            measured.cells[LABEL] = [
                CellFigures.of_numbers(measured.rows[0], len(values), (values.mean(), values.std()))
            ]
        reading = Reading(**dict(roles) | {"dictionary": read.declared})
        binary = binary_places(columns, describe_columns(read, public=False))
        notices += unused_groups(roles.label_groups, summary.classes)
        fields: dict[str, Any] = {"source": table.source, "scope": scope, "summary": summary, "notices": notices}
        return cls(Kept(Profile.of(measured, columns, reading, binary, **fields)))

    @property
    def rows(self) -> Noisy:
        return self.kept.profile.rows

    @property
    def sites(self) -> dict[str, Noisy]:
        """Each site's rows, where there are figures by site."""
        return self.kept.profile.sites

    @property
    def columns(self) -> dict[str, ColumnProfile]:
        return self.kept.profile.columns

    @property
    def label(self) -> ColumnProfile | None:
        return self.kept.profile.label

    @property
    def privacy(self) -> Outlay | None:
        """What the figures cost when they were bought. None if they have no noise."""
        return self.kept.profile.privacy

    @property
    def notes(self) -> list[str]:
        return notes_on(self.kept.profile)

    @property
    def notices(self) -> list[str]:
        return [*self.kept.profile.notices, *self.remarks]

    def sample(self, rows: int, *, seed: int = 0) -> dict[str, Any]:
        """Make up a table from these figures alone, as a dict of columns. It costs nothing."""
        return made_up(self.kept, rows, seed)

    def as_json(self) -> dict[str, Any]:
        figures = self.kept.profile.model_dump(mode="json", exclude={"version", "scope", "reading", "summary"})
        return figures | {"disclose": self.kept.profile.scope.disclose, "notes": self.notes, "notices": self.notices}

    def lines(self, chosen: Sequence[str] = ()) -> list[str]:
        return lines_of(self.kept.profile, chosen) + self.spending()

    def spending(self) -> list[str]:
        lines, by_balance = list[str](), dict[str, list[str]]()
        if self.privacy:
            lines.append(f"Privacy: these figures cost {privacy_cost(self.privacy.epsilon, self.privacy.delta)}.")
        for party, balance in self.kept.profile.balances.items():
            by_balance.setdefault(balance.text, []).append(party)
        for text, parties in by_balance.items():
            lines.append(f"{'Each party' if len(by_balance) == 1 else listed(parties, 8)}: {text}.")
        return lines

    def __repr__(self) -> str:
        return "\n".join(map(printable, self.lines())).rstrip()
