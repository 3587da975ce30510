"""How a model turns scores into a class, as both exports record it."""

from typing import Any

import numpy as np

from ppsvm_common.study.model_file import Model


def decision_facts(model: Model) -> dict[str, Any]:
    header, classes, selection = model.header, model.header.summary.classes, model.header.selection
    threshold = None
    if header.threshold is not None and len(classes) == 2:
        threshold = {
            "score": 0.0,  # The intercept has been moved by the solver's score.
            "solver_score": header.threshold,
            "probability": float(model.probabilities(np.zeros((1, 1)))[0, 1]) if header.platt else None,
            "sensitivity": selection.sensitivity if selection else None,
            "specificity": selection.specificity if selection else None,
        }
    return {
        "positive": classes[1] if len(classes) == 2 else None,
        "decided_by": "probabilities" if header.predicts_most_probable else "scores",
        "threshold": threshold,
    }
