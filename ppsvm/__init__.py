"""Train one SVM across organisations that may not pool their data."""

import importlib
from typing import TYPE_CHECKING, Any

from ppsvm_common.errors import BadInput, NotConverged, Notice, PpsvmError, Refused, Unreachable

if TYPE_CHECKING:
    from ppsvm.api.description import TableDescription
    from ppsvm.api.estimators import SVC, SVR, NuSVC, NuSVR, OneClassSVM, SurrogateSVC
    from ppsvm.api.forecast import Forecast
    from ppsvm.api.model import TrainedModel, load_model, read_table
    from ppsvm.api.study import Study, fit, simulate

__all__ = [
    "SVC",
    "SVR",
    "BadInput",
    "Forecast",
    "NotConverged",
    "Notice",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "PpsvmError",
    "Refused",
    "Study",
    "SurrogateSVC",
    "TableDescription",
    "TrainedModel",
    "Unreachable",
    "fit",
    "load_model",
    "read_table",
    "simulate",
]

_MODULE_OF = dict.fromkeys(["Study", "fit", "simulate"], "study")
_MODULE_OF |= dict.fromkeys(["TrainedModel", "load_model", "read_table"], "model")
_MODULE_OF |= {"TableDescription": "description", "Forecast": "forecast"}


def __getattr__(name: str) -> Any:
    """Import on first use: a daemon needs none of these, and only the estimators need scikit-learn."""
    if name not in __all__:
        raise AttributeError(f"module 'ppsvm' has no attribute {name!r}")
    try:
        return getattr(importlib.import_module(f"ppsvm.api.{_MODULE_OF.get(name, 'estimators')}"), name)
    except ModuleNotFoundError as error:
        if error.name != "sklearn":
            raise
        raise ModuleNotFoundError(f'ppsvm.{name} needs scikit-learn: install ppsvm with the extra "sklearn".') from None


def __dir__() -> list[str]:
    return __all__
