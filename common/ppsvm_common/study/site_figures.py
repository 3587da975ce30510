"""What a description counts. The parties and the coordinator each work it out from the pooled summary."""

from ppsvm_common.data.encoding import Summary


def named_levels(summary: Summary, label: int) -> dict[int, tuple[str, ...]]:
    """By each column's place, with the classes under `label`. A numeric column has none."""
    columns = enumerate(summary.encoding.columns)
    levels = {at: tuple(column.counts) if column.kind == "text" else () for at, column in columns}
    return levels | ({label: summary.classes} if summary.classes else {})


def numeric_places(summary: Summary, label: int | None) -> list[int]:
    """`label` is given if the label is a quantity."""
    places = [at for at, column in enumerate(summary.encoding.columns) if column.kind == "number"]
    return places if label is None else [*places, label]
