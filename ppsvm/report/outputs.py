"""What each of a model's scores stands for."""

from itertools import combinations

from ppsvm_common.study.model_file import Header


def output_names(header: Header) -> list[str]:
    """A high score speaks for whatever its name puts first."""
    classes = header.summary.classes
    if not classes:
        return ["inside against outside" if header.options.type == "one-class" else str(header.label)]
    if len(classes) == 2:
        return [f"{classes[1]} against {classes[0]}"]
    if header.voting == "one-against-rest":
        return [f"{name} against the rest" for name in classes]
    return [f"{first} against {second}" for first, second in combinations(classes, 2)]
