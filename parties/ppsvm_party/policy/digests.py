"""The digests by which the ledger knows a repeat. If one changed, every stored release would be charged again."""

import hashlib

from pydantic_core import to_json

from ppsvm_common.schema import Schema

# By schema: the fields that version 1 digests, in order. Never rename, reorder or extend them. A later field that
# shapes a release must be digested apart, and only where it is not at its default.
DIGESTED = {
    "Training": "kind disclose options scale columns weight selection min_rows min_rows_per_weight",
    "SvmOptions": "solver type kernel C gamma degree coef0 nu epsilon tol class_weight working_set surrogate_route",
    "Column": "name header kind holders",
    "Selection": "C gamma gamma_factors folds holdout seed metric probability",
    "Release": "rows columns kernel model counts",
    "RowSet": "pooled own cells ids",
    "CellSet": "count sketch",
    "PublicModel": "terms weights",
    "Counts": "of by_name parties",
}


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def digested_text(record: Schema) -> str:
    """Compact JSON of the listed fields alone, at every depth."""
    return to_json(_listed(record)).decode()


def _listed(value: object) -> object:
    if isinstance(value, Schema):
        return {name: _listed(getattr(value, name)) for name in DIGESTED[type(value).__name__].split()}
    if isinstance(value, dict):
        return {key: _listed(each) for key, each in value.items()}
    return list(map(_listed, value)) if isinstance(value, tuple) else value
