"""Write a model in a format that other programs read. See docs/export.md."""

from pathlib import Path
from typing import Literal

from ppsvm.export import libsvm
from ppsvm.export.inputs import GraphInputs
from ppsvm_common.dictionary.entries import SiteColumns
from ppsvm_common.errors import BadInput
from ppsvm_common.files import atomic_write
from ppsvm_common.study.config import CONFIG_FILE
from ppsvm_common.study.model_file import Header, Model
from ppsvm_common.text import listed, quoted

Format = Literal["onnx", "libsvm"]


def export(model: Model, format: Format, out: Path) -> list[Path]:
    """Write the model to `out`, and return every file written. Show the user `export_notices` too."""
    if model.header.private:
        raise BadInput(
            "this model cannot be exported: its support vectors are training rows, which stay with the parties.",
            'Score with "ppsvm predict", or train with --disclose model, --disclose exact-model or --kernel linear.',
        )
    if format == "libsvm":
        libsvm.write_model(model, out)
    elif format == "onnx":
        _write_onnx(model, out)
    else:
        raise BadInput(f"{quoted(format)} is not a format for export.", "Use onnx or libsvm.")
    return export_paths(format, out)


def export_paths(format: Format, out: Path) -> list[Path]:
    return [out, libsvm.encoding_path(out)] if format == "libsvm" else [out]


def export_notices(model: Model, format: Format, site: SiteColumns | None = None) -> list[str]:
    """List what the user should know before passing the file on."""
    notices = []
    if model.holds_rows:
        notices.append(
            "The exported model holds training rows as its support vectors, so guard it as you guard the table. "
            "Only you may read the file."
        )
    elif model.confidential:
        notices.append("The exported model has no noise, and can show rows of its study. Only you may read the file.")
    if format == "libsvm" and model.header.platt and len(model.header.summary.classes) > 2:
        notices.append("LIBSVM gives this model's labels but not its probabilities. --format onnx gives both.")
    return notices + reading_notices(model.header, format, site)


def reading_notices(header: Header, format: Format, site: SiteColumns | None = None) -> list[str]:
    """List what a program must know to get the scores of `predict`. `site` has the exporting party's own settings."""
    notices = []
    if format == "libsvm" and header.platt and header.layout.classes == 2 and not header.predicts_most_probable:
        notices.append(
            "Take this model's labels from svm-predict without -b 1. With it, the probabilities are right, but the "
            "label is the more probable class, and ignores the model's threshold."
        )
    if header.dictionary is None:
        return notices
    said = {f"The export takes the study's names, codes and units, not this site's in {CONFIG_FILE}": list(site or {})}
    if format == "libsvm":
        how = "--rows, or the dictionary in the JSON file (format 3), gives the features of"
        said[how] = libsvm.interpreted_columns(header)
        said["LIBSVM scores any row, and does not test the cohort's conditions on"] = list(header.dictionary.cohort)
    else:
        said |= GraphInputs(header).cautions()
    return notices + [
        f"{text}: {listed(list(map(quoted, names)), 10).removesuffix('.')}." for text, names in said.items() if names
    ]


def _write_onnx(model: Model, out: Path) -> None:
    try:
        from ppsvm.export.onnx import to_onnx
    except ModuleNotFoundError:
        raise BadInput("--format onnx needs the onnx package.", "Run pip install 'ppsvm[onnx]'.") from None
    raw = to_onnx(model).SerializeToString()
    with atomic_write(out, private=model.confidential) as file:
        file.write(raw)
