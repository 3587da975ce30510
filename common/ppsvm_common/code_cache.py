"""Compiled loops on disk. An entry is used only if it is whole, and was made from the source that is loaded now.

numba's own cache looks only at a loop's own file, though the loop takes code and constants from others. It also stops
the program at a full disk or a damaged entry.
"""

import functools
import hashlib
import os
import re
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, serialize

from ppsvm_common import STARTED

_IMPORT = re.compile(r"^(?:from (\S+) )?import (\([^)]*\)|.*)", re.MULTILINE)
_TOOLS = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
_SEAL_BYTES = hashlib.sha256().digest_size


class _InTemporaryFolder(caching.UserWideCacheLocator):
    """The last resort, for a user with no home under a read-only installation."""

    def get_cache_path(self) -> str:
        folder = Path(tempfile.gettempdir(), f"ppsvm-compiled-{os.geteuid()}")
        folder.mkdir(0o700, exist_ok=True)
        found = folder.lstat()
        if found.st_uid != os.geteuid() or found.st_mode & 0o077:  # Whoever can write there could run code as us.
            raise PermissionError(folder)
        return str(folder / self.get_suitable_cache_subpath(self._py_file))


class _Code(caching.CompileResultCacheImpl):
    _locator_classes = (*caching.CacheImpl._locator_classes, _InTemporaryFolder)


class CodeCache(caching.NullCache):
    """One loop's entries: a file for each signature and processor, sealed by a hash of its bytes and their source."""

    def __init__(self, function: Any) -> None:
        self._code, self._name = _Code(function), f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
        sources = {name: _read(name)[0] for name in _imported_by(function.__module__)}
        self._source = repr((_TOOLS, sorted(sources.items()))).encode()

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with suppress(Exception):  # A miss. The loop is compiled, and saved over this entry.
            path = self._path(signature, context.codegen())
            entry = path.read_bytes()
            if entry[:_SEAL_BYTES] == self._seal(path, entry[_SEAL_BYTES:]):
                return self._code.rebuild(context, serialize.loads(entry[_SEAL_BYTES:]))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):  # A write that fails half way, or meets another, leaves a seal that does not match.
            if self._code.check_cachable(result):
                self._code.locator.ensure_cache_path()
                path, code = self._path(signature, result.codegen), serialize.dumps(self._code.reduce(result))
                path.unlink(missing_ok=True)
                path.write_bytes(self._seal(path, code) + code)

    def _path(self, signature: Any, codegen: Any) -> Path:
        key = hashlib.sha256(repr((signature, codegen.magic_tuple(), sys.version_info[:2])).encode()).hexdigest()
        return Path(self._code.locator.get_cache_path(), f"{self._name}.{key[:16]}.nbc")

    def _seal(self, path: Path, code: bytes) -> bytes:
        return hashlib.sha256(self._source + path.name.encode() + code).digest()


def _imported_by(module: str) -> set[str]:
    """Return the module, and all of ppsvm's that it imports at its top, directly or not."""
    found = {module}
    while more := {name for each in found for name in _read(each)[1]} - found:
        found |= more
    return found


@functools.cache
def _read(module: str) -> tuple[str, list[str]]:
    """Return a hash of a loaded module's source, and which of ppsvm's modules it imports."""
    path = Path(str(sys.modules[module].__file__))
    source, found = path.read_bytes(), path.stat()
    if max(found.st_mtime, found.st_ctime) > STARTED:
        raise ImportError(f"{path} was upgraded under this process, which may hold the old code.")
    names = [
        name
        for parent, listed in _IMPORT.findall(source.decode())
        for word in re.findall(r"[\w.]+", listed)
        for name in (parent or word, f"{parent}.{word}")
    ]
    own = [name for name in names if name.startswith("ppsvm") and name in sys.modules]
    return hashlib.sha256(source).hexdigest(), own
