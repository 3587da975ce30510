"""The base of every config, job and header."""

import tomllib
from pathlib import Path
from typing import Any, Self

import tomli_w
from pydantic import BaseModel, ConfigDict, ValidationError

from ppsvm_common.errors import BadInput
from ppsvm_common.files import atomic_write, read_file


class Schema(BaseModel):
    """An immutable record that refuses unknown fields and numbers that are not finite."""

    # An error about one field would otherwise show the others, and one of those may be a misplaced password.
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True, hide_input_in_errors=True
    )

    @classmethod
    def parse(cls, data: Any, source: str, *, public: bool = False, context: Any = None) -> Self:
        """Validate a mapping or JSON text; a fault is reported as bad input in `source`, and may be `public`."""
        try:
            validate = cls.model_validate_json if isinstance(data, str | bytes) else cls.model_validate
            return validate(data, context=context)
        except ValidationError as error:
            faults = [
                ": ".join(filter(None, [".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")]))
                for fault in error.errors()
            ]
            raise BadInput(f"{source}: {'; '.join(faults[:5])}", public=public) from None

    @classmethod
    def read_toml(cls, path: Path) -> Self:
        raw = read_file(path)
        try:
            fields = tomllib.loads(raw.decode("utf-8-sig"))
        except (ValueError, RecursionError) as error:
            raise BadInput(f"{path} is not a TOML file in UTF-8: {error}") from None
        return cls.parse(fields, str(path))

    def write_toml(self, path: Path) -> None:
        with atomic_write(path) as file:
            tomli_w.dump(self.model_dump(mode="json", exclude_none=True), file, multiline_strings=True)
