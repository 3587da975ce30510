"""What a finished training gives back."""

import dataclasses
from dataclasses import dataclass
from typing import Self

from ppsvm_common.study.model_file import Model, Run
from ppsvm_common.svm.ranking import FoldScores


@dataclass(frozen=True)
class Outcome:
    model: Model
    run: Run
    # For each candidate, its score on each fold. Only for whoever holds the kernel, and never stored.
    fold_scores: FoldScores = ()

    @classmethod
    def of(cls, model: Model, run: Run, fold_scores: FoldScores = ()) -> Self:
        """The outcome, with the record of its run put into the model."""
        model = dataclasses.replace(model, header=model.header.model_copy(update={"run": run}))
        return cls(model, run, fold_scores)
