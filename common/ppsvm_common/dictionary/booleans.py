"""The spellings of true and false."""

from collections.abc import Collection

from ppsvm_common.spelling import label_key

_WORDS = [
    ("false", "true"),
    ("no", "yes"),
    ("unchecked", "checked"),
    ("nein", "ja"),
    ("nee", "ja"),
    ("no", "sí"),
    ("não", "sim"),
    ("non", "oui"),
    ("falsch", "wahr"),
    ("faux", "vrai"),
    ("falso", "verdadero"),
    ("falso", "vero"),
]
_SIGNS = [("f", "t"), ("n", "y"), ("n", "j"), ("0", "1")]
_TRUTH = {spelling: bool(truth) for pair in _WORDS + _SIGNS for truth, spelling in enumerate(pair)}
SPELLINGS = {truth: [spelling for spelling in _TRUTH if _TRUTH[spelling] == truth] for truth in (False, True)}


def truth_of(text: str) -> bool | None:
    return _TRUTH.get(label_key(text))


def are_booleans(cells: Collection[str]) -> bool:
    """Whether all these spell true or false. A sign alone does not: F, with no T or word beside it, may be a sex."""
    keys = set(map(label_key, cells))
    if not keys or not keys <= _TRUTH.keys():
        return False
    paired = {sign for pair in _SIGNS if keys.issuperset(pair) for sign in pair}
    return keys == paired or any(len(key) > 1 for key in keys)


def boolean_names(cells: Collection[str]) -> dict[bool, str]:
    """Name each truth value that these spell by its longest spelling, so that TRUE and t are TRUE."""
    return {bool(truth_of(cell)): cell for cell in sorted(cells, key=lambda cell: (len(cell), cell))}
