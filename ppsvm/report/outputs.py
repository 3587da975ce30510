"""What each of a model's scores stands for."""

from ppsvm_common.study.model_file import Header


def output_names(header: Header) -> list[str]:
    """Name each output, with its positive side first."""
    classes = header.summary.classes
    if not classes:
        return ["inside against outside" if header.options.type == "one-class" else str(header.label)]
    if header.layout.against_rest:
        return [f"{name} against the rest" for name in classes]
    return [f"{classes[first]} against {classes[second]}" for first, second in header.layout.pairs()]
