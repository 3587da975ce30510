"""From a solver's result to a model, and to the record of its run. A study's job and `fit` both end this way."""

import datetime
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ppsvm_common.study.model_file import Cost, Header, Model, Privacy, Run
from ppsvm_common.svm.metrics import Estimate
from ppsvm_common.svm.predictor import Predictor
from ppsvm_common.svm.ranking import FoldScores, SearchResult
from ppsvm_common.svm.verdicts import weakness
from ppsvm_coordinator.solvers.dual import History


class Outcome(NamedTuple):
    model: Model
    fold_scores: FoldScores  # Each candidate's score on each fold. They are never stored, and unknown on shares.


class TrainingResult(NamedTuple):
    predictor: Predictor
    search: SearchResult
    iterations: int
    convergence: History = ()
    privacy: Privacy | None = None
    # How the model does on its own rows, for where nothing better says whether it is weak.
    on_own_rows: Mapping[str, Estimate] | None = None

    def model(self, **header: Any) -> Model:
        """Build the model. `header` has the fields that training does not decide."""
        search = self.search
        # Under noise each candidate of a grid had only a little of the cost, and is far worse than the published model.
        judged = (self.privacy if search.grid else None) or search.validation or self.privacy
        decided = "options", "selection", "validation", "grid", "platt", "threshold"
        header |= {name: getattr(search, name) for name in decided} | {"privacy": self.privacy}
        if self.privacy and search.validation and search.selection and not search.selection.leave_site_out:
            header["validation"] = search.validation.reaching(self.privacy.estimates)
        now, predictor = datetime.datetime.now(datetime.UTC), self.predictor.shifted(search.threshold or 0)
        built = Header(created=now, kernel=predictor.kernel, voting=predictor.voting, **header)
        weak = weakness(
            judged.estimates if judged else self.on_own_rows or {}, built.summary, weighted=built.is_weighted
        )
        if weak and search.selection and search.selection.leave_site_out:
            weak += " That is at each site when it is left out, so that only the others' rows are trained on."
        return Model(built.model_copy(update={"weakness": weak}), predictor)

    def finish(self, model: Model, started: float, notices: Sequence[str], costs: Sequence[Cost] = ()) -> Outcome:
        """Stop the clock, and put the record of the run into the model's header."""
        run = Run(
            seconds=time.perf_counter() - started,
            iterations=self.iterations,
            costs=tuple(costs),
            convergence=self.convergence,
            notices=(*filter(None, [model.header.weakness]), *notices, *self.search.notices),
        )
        return Outcome(Model(model.header.model_copy(update={"run": run}), model.predictor), self.search.fold_scores)
