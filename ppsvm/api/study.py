"""Studies from Python: a real one, a simulated one, or one local table."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, Unpack, get_args

from ppsvm.api.comparison import Comparison
from ppsvm.api.description import TableDescription, description_settings
from ppsvm.api.forecast import Forecast
from ppsvm.api.local_fit import fit_table
from ppsvm.api.model import Data, PathLike, TrainedModel, as_table, load_model, warn
from ppsvm.api.options import Options, Settings, names_of
from ppsvm.column_roles import ColumnRoles, dictionary_from
from ppsvm.event_loop import wait_for
from ppsvm.frames import named_columns, table_from
from ppsvm.simulation.owner import Owner
from ppsvm.simulation.simulator import OWNERS_POLICY, simulation
from ppsvm.simulation.split import DEFAULT_PARTIES, Split
from ppsvm_common.accounting import epsilon_of
from ppsvm_common.data.columns import COLUMN_LISTS, ColumnOptions
from ppsvm_common.errors import BadInput
from ppsvm_common.spelling import column_key
from ppsvm_common.study.config import Membership, Partition
from ppsvm_common.study.job import Goal, Mode
from ppsvm_common.study.member_folder import protect_folder
from ppsvm_common.study.policy import DEFAULT_MIN_ROWS, Balance, Policy
from ppsvm_common.study.preflight import Preflight
from ppsvm_common.study.stored_models import StoredModel, list_models
from ppsvm_common.svm.metrics import Validation
from ppsvm_common.tables import Table
from ppsvm_common.text import quoted
from ppsvm_coordinator.description.reuse import is_stored
from ppsvm_coordinator.evaluation import Evaluation, check_fits
from ppsvm_coordinator.jobs import answer_queries, evaluate, train
from ppsvm_coordinator.plan import Request
from ppsvm_coordinator.preflight import check_parties
from ppsvm_coordinator.protocol.session import Watch
from ppsvm_coordinator.solvers import problem
from ppsvm_party.server import daemon

# It is told the stage of a job, and the fraction of it that is done. It may be called from another thread.
StageProgress = Callable[[str, float], None]
Stated = Callable[[float, float], None]
JobName = Literal["train", "tune", "describe", "evaluate", "compare"]
Groups = Mapping[str, Sequence[Any]]


def _quiet(*_: object) -> None:
    pass


class Study:
    """A study, as its coordinator runs it. `folder` is the coordinator's, from `ppsvm study create` or `ppsvm split`.

    Every method waits for its result, also inside a running event loop. A failure raises `BadInput`, `Refused`,
    `Unreachable` or `NotConverged`. `expected` is told the bytes that a job is likely to send, `moved` those of each
    message, and `delayed` why a job waits or restarts.
    """

    def __init__(
        self,
        folder: PathLike,
        *,
        progress: StageProgress = _quiet,
        expected: Callable[[float], None] = _quiet,
        moved: Callable[[int], None] = _quiet,
        delayed: Callable[[str], None] = _quiet,
    ) -> None:
        self.folder = Path(folder).resolve()
        self._latest = Membership.load(Path(folder))
        # About the folder, or how a simulated study was made. A job's own are in its model.
        self.notices = protect_folder(self.folder)
        self.balances: dict[str, Balance] = {}  # Each party's, after the last job here that it paid for.
        self._following = Watch(progress, expected, moved, delayed, left=self.balances.update)
        self._owner: Owner | None = None  # In a simulation.

    def __repr__(self) -> str:
        study = self._latest.study
        return f"<Study {study.name!r}: {study.partition}, among {', '.join(study.party_names)}>"

    @property
    def _membership(self) -> Membership:
        """Each job uses the study that is on disk."""
        self._latest = Membership.load(self.folder)
        return self._latest

    @property
    def parties(self) -> tuple[str, ...]:
        return self._latest.study.party_names

    def train(self, *, disclose: Mode = "model", **options: Unpack[Options]) -> TrainedModel:
        """Train one model, and publish it to every party. The options are the command line's training flags."""
        return _noted(self.run(disclose, Settings.of(options, secure=disclose != "kernel")), self.notices)

    def tune(self, *, disclose: Mode = "model", **options: Unpack[Options]) -> TrainedModel:
        """Cross-validate the lists `C` and `gamma`, or a default grid, in one job. Only the best is published."""
        return _noted(self.run(disclose, Settings.of(options, secure=disclose != "kernel", tune=True)), self.notices)

    def run(
        self, disclose: Mode, settings: Settings, stated: Stated = _quiet, *, alone: str | None = None
    ) -> TrainedModel:
        """Train or tune, with checked options. `stated` hears a private job's epsilon and delta before it opens."""
        request = self._request(disclose, settings).model_copy(update={"alone": alone})
        outcome = wait_for(train(self._membership, request, self._watch(stated), settings.dask))
        trained = TrainedModel(outcome.model, self.folder, outcome.fold_scores)
        if self._owner:
            header = trained.header.model_copy(update={"file_shape": self._owner.file_shape(trained.header)})
            trained.model = dataclasses.replace(trained.model, header=header)
            trained.warnings = self._owner.warnings(header)
        return trained

    def evaluate(
        self,
        model: TrainedModel | str,
        *,
        disclose: Mode = "model",
        parties: Sequence[str] | None = None,
        dp_epsilon: float | None = None,
        send_rows: bool = False,
    ) -> Validation:
        """Judge any model on the study's rows, or on those of some `parties`. By default that spends budget.

        `model` may also be the name or the id of one of this study's.
        """
        settings = Settings.of({"parties": parties, "dp_epsilon": dp_epsilon})
        evaluation = self.judge(self._model(model), disclose, settings, send_rows)
        warn(evaluation.notices, depth=1)
        return evaluation.validation

    def judge(
        self, model: TrainedModel, disclose: Mode, settings: Settings, send_rows: bool, stated: Stated = _quiet
    ) -> Evaluation:
        """`evaluate`, with checked options."""
        if model.model.holds_rows and not send_rows:
            cause = "This model's support vectors are rows of its own table, and every party would see them."
            raise BadInput(cause, "Use --send-rows if they may, or a linear model.")
        request = self._evaluation(model, disclose, settings)
        return wait_for(evaluate(self._membership, request, model.model, self._watch(stated)))

    def _model(self, model: object) -> TrainedModel:
        if isinstance(model, TrainedModel):
            return model
        return load_model(self.folder, name=str(getattr(model, "id", model)))

    def _evaluation(self, model: TrainedModel, disclose: Mode, settings: Settings) -> Request:
        if settings.parties and self._membership.study.partition != "horizontal":
            raise BadInput("--parties chooses the rows to evaluate on, so it needs a horizontal study.")
        request = self._request(disclose, dataclasses.replace(settings, options=model.header.options), "evaluation")
        centres = model.model.predictor.centres
        about = {"evaluated": model.header.summary, "centres": 0 if centres is None else len(centres)}
        return request.model_copy(update=about)

    def compare(self, party: str, *, disclose: Mode = "model", **options: Unpack[Options]) -> Comparison:
        """Train on all the data, then on one party's own, and validate both on the same rows."""
        comparison = self.contrast(party, disclose, Settings.of(options, secure=disclose != "kernel", validate=True))
        warn(comparison.notices, depth=1)
        return comparison

    def contrast(self, party: str, disclose: Mode, settings: Settings, stated: Stated = _quiet) -> Comparison:
        """`compare`, with checked options."""
        own = self._alone(party, disclose, settings)
        together = self.run(disclose, settings, stated, alone=party)
        if spent := together.privacy:  # Both models get the same noise.
            own = dataclasses.replace(own, dp_epsilon=epsilon_of(spent.rho - spent.figures_rho, spent.delta))
        return Comparison(party, self.run(disclose, own), together)

    def _alone(self, party: str, disclose: Mode, settings: Settings) -> Settings:
        """The settings of a comparison's second job."""
        if settings.parties or (settings.selection and settings.selection.leave_site_out):
            raise BadInput("A comparison takes neither --parties nor --leave-site-out.")
        if disclose != "model" and self._membership.study.partition == "horizontal":
            cause = f"--disclose {disclose} cannot compare sites: without noise, one site's model would show its rows."
            raise BadInput(cause, "Use --disclose model.")
        name = settings.name and f"{settings.name}-alone"
        own = dataclasses.replace(settings, parties=(party,), name=name, asked=settings.asked | {"parties": [party]})
        own.request(disclose).sites(self._membership.study)  # Refuses before anything is spent.
        return own

    def describe(self, *, disclose: Mode = "model", again: bool = False, **options: Any) -> TableDescription:
        """Describe each column, pooled and by site. A stored description that fits costs nothing, unless `again`."""
        description = self.profile(disclose, description_settings(options), again)
        warn(description.notices, depth=1)
        return description

    def profile(
        self, disclose: Mode, settings: Settings, again: bool, stated: Stated = _quiet, *, for_sample: bool = False
    ) -> TableDescription:
        """`describe`, with checked options."""
        request, watch = self._request(disclose, settings, "description"), self._watch(stated)
        return TableDescription.of_study(self._membership, request, watch, again=again, for_sample=for_sample)

    def dry_run(
        self, job: JobName = "train", subject: Any = None, *, disclose: Mode = "model", **options: Any
    ) -> Forecast:
        """Say what the method named `job` would cost with these options. No job opens, and nothing is spent.

        `subject` is the model to evaluate, or the party to compare.
        """
        if job not in get_args(JobName) or (subject is None) == (job in ("evaluate", "compare")):
            raise BadInput("A dry run is of train, tune or describe, of evaluate with a model or compare with a party.")
        again = bool(job == "describe" and options.pop("again", False))
        if job == "describe":
            return self.forecast(job, disclose, description_settings(options), again=again)
        settings = Settings.of(options, secure=disclose != "kernel", tune=job == "tune", validate=job == "compare")
        return self.forecast(job, disclose, settings, subject)

    def forecast(
        self, job: JobName, disclose: Mode, settings: Settings, subject: Any = None, *, again: bool = False
    ) -> Forecast:
        """`dry_run`, with checked options."""
        if job == "evaluate":
            check_fits((model := self._model(subject)).model, self._membership.study)
            return Forecast.of(self._membership, [self._evaluation(model, disclose, settings)], self._following)
        requests = [self._request(disclose, settings, "description" if job == "describe" else "model")]
        if job == "describe" and not again and is_stored(self._membership, requests[0]):
            return Forecast(assumed=["the stored description is shown, which costs nothing. --again buys new figures."])
        if job == "compare":
            alone = self._request(disclose, self._alone(subject, disclose, settings))
            requests = [requests[0].model_copy(update={"alone": subject}), alone]
        return Forecast.of(self._membership, requests, self._following)

    def _watch(self, stated: Stated) -> Watch:
        return dataclasses.replace(self._following, stated=stated)

    def _request(self, disclose: Mode, settings: Settings, goal: Goal = "model") -> Request:
        columns = self._columns(settings.columns)
        request = settings.request(disclose, goal).model_copy(
            update={"columns": columns, "simulated": bool(self._owner)}
        )
        if self._owner:
            self._owner.check(settings.options, columns)
        _load_compiled_code(disclose)
        return request

    def _columns(self, asked: ColumnOptions) -> ColumnOptions:
        settled = self._owner.columns if self._owner else ColumnOptions()
        merged = {name: getattr(settled, name) + getattr(asked, name) for name in COLUMN_LISTS}
        return asked.model_copy(update=merged | {"weight": asked.weight or settled.weight})

    def check(self, *, disclose: Mode = "model") -> Preflight:
        """List every problem that would stop a job, by member. No data moves. Its `exit_code` is 0 if there is none."""
        return wait_for(check_parties(self._membership, disclose, self._columns(ColumnOptions())))

    def models(self) -> list[StoredModel]:
        """List the published models, from the oldest. `load_model(study.folder, name=...)` opens one."""
        models, notices = list_models(self.folder)
        warn(notices, depth=1)
        return models

    def answer(self) -> list[tuple[str, int]]:
        """Score the rows that parties have waiting. Returns who asked, and for how many rows."""
        answered: list[tuple[str, int]] = []
        if failures := wait_for(answer_queries(self._membership, lambda *query: answered.append(query))):
            raise failures[0]
        return answered


@contextlib.contextmanager
def simulate(
    data: Data,
    label: str | Any = None,
    *,
    split: Partition,
    parties: int = DEFAULT_PARTIES,
    allow: Mode = "model",
    id: str = "id",
    groups: Groups | None = None,
    dictionary: PathLike | Mapping[str, Any] | None = None,
    drop: Sequence[str] = (),
    keep: Sequence[str] = (),
    categorical: Sequence[str] = (),
    weight: str | None = None,
    fold_by: str | None = None,
    seed: int = 0,
    min_rows: int = DEFAULT_MIN_ROWS,
    min_rows_per_weight: float = Policy.model_fields["min_rows_per_weight"].default,
    progress: StageProgress = _quiet,
    expected: Callable[[float], None] = _quiet,
    moved: Callable[[int], None] = _quiet,
    delayed: Callable[[str], None] = _quiet,
    first_job: Request | None = None,
) -> Iterator[Study]:
    """Run a study of real daemons on this machine, for the length of a `with` block.

    `data` is a table to cut among `parties`: a pandas or polars DataFrame, a dict of columns, a 2-D array or a path.
    Or it maps each party's name to its own table. `label` names the label column, or is the labels themselves.
    `dictionary` is the path of a data dictionary, or the same as a dict.
    You act for every party: `allow`, `min_rows` and `min_rows_per_weight` are their policy. Their privacy budget
    never runs out, and a job has the noise that it would have in a real study. `seed` decides which rows go where,
    and never reaches a mask or the noise. If the command line's `first_job` would not fit, no daemon is started.
    """
    policy = {"allow": allow, "min_rows": min_rows, "min_rows_per_weight": min_rows_per_weight} | OWNERS_POLICY
    how = Split.parse({"partition": split, "parties": parties, "seed": seed, "policy": policy}, "the split options")
    named = {"drop": drop, "keep": keep, "categorical": categorical, "weight": weight, "fold_by": fold_by}
    columns = Settings.of(named).columns
    tables: Table | dict[str, Table]
    if isinstance(data, Mapping) and data and all(map(_is_table, data.values())):
        if not isinstance(label, str | None):
            raise BadInput("With a table for each party, `label` must be the name of a column.")
        labelled = {name: _labelled(own, label, id, groups, dictionary, columns) for name, own in data.items()}
        tables, roles = {name: table for name, (table, _) in labelled.items()}, next(iter(labelled.values()))[1]
    else:
        tables, roles = _labelled(data, label, id, groups, dictionary, columns)
    progress("starting daemons", 0)
    with simulation(tables, roles, how, columns, lambda: _load_compiled_code(allow), first_job) as running:
        study = Study(running.coordinator.folder, progress=progress, expected=expected, moved=moved, delayed=delayed)
        study.notices, study._owner = running.owner.notices, running.owner
        yield study


def fit(
    data: Data,
    label: str | Any = None,
    *,
    id: str = "id",
    groups: Groups | None = None,
    dictionary: PathLike | Mapping[str, Any] | None = None,
    min_rows: int = DEFAULT_MIN_ROWS,
    **options: Unpack[Options],
) -> TrainedModel:
    """Train on one local table, with a study's encoding and solvers. The arguments are those of `simulate`."""
    settings = Settings.of(options)
    table, roles = _labelled(data, label, id, groups, dictionary, settings.columns)
    return _noted(fit_table(table, roles, settings, min_rows))


def _load_compiled_code(disclose: Mode) -> None:
    """Load it before the job opens, so that no party waits. On shares, the dealer's arithmetic is that of a daemon."""
    (problem if disclose == "kernel" else daemon).load_compiled_code()


def _noted(model: TrainedModel, earlier: Sequence[str] = ()) -> TrainedModel:
    warn([*earlier, *model.run.notices, *model.warnings], depth=2)
    return model


def _is_table(value: object) -> bool:
    return isinstance(value, str | os.PathLike | Mapping | Table) or len(getattr(value, "shape", ())) == 2


def _labelled(
    data: Data, label: Any, id_column: str, groups: Groups | None, stated: Any, columns: ColumnOptions
) -> tuple[Table, ColumnRoles]:
    dictionary = dictionary_from(stated)
    if isinstance(label, Integral):  # A DataFrame may have numbers for names.
        label = str(label)
    if label is not None and not isinstance(label, str):
        if isinstance(data, str | os.PathLike):
            raise BadInput("With the path of a table, `label` must be the name of a column.")
        named, name = named_columns(data), (dictionary and dictionary.label) or "label"
        if any(column_key(each) == column_key(name) for each, _ in named):
            raise BadInput(
                f"The table has a column {quoted(name)} and labels were passed too.", "Pass its name instead."
            )
        data, label = table_from(dict([*named, (name, label)])), name
    label_groups = {str(name): names_of(members) for name, members in (groups or {}).items()}
    roles = ColumnRoles.of(label, id_column, label_groups, dictionary)
    return as_table(data, [*roles.known, *columns.categorical]), roles
