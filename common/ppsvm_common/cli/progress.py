"""The line that shows how a job goes: its stage, its traffic, the time so far, and an estimate of the rest."""

import sys
import threading
from collections.abc import Callable
from time import monotonic

_CLEAR_LINE = "\r\033[K"
_BAR = 12
_REDRAW_SECONDS = 0.25
_LOG_SECONDS = 30  # Where no terminal can redraw it, a long job adds a line this often.
_ESTIMATE_AFTER_SECONDS = 2


class ProgressLine:
    """Its methods may be called from any thread. It keeps the time moving by itself."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self._write, self._lock = write, threading.RLock()
        self._timer: threading.Timer | None = None
        self._stage, self._fraction, self._bytes = "", 0.0, 0
        self._job_began = self._stage_began = self._advanced = 0.0

    def show(self, stage: str, fraction: float) -> None:
        with self._lock:
            now = monotonic()
            if not self._stage:
                self._job_began, self._bytes = now, 0
            if stage != self._stage or fraction < self._fraction:
                self._stage_began = now
            self._stage, self._fraction, self._advanced = stage, min(max(fraction, 0), 1), now
            if self._timer is None:
                self._draw_later()

    def moved(self, size: int) -> None:
        self._bytes += size

    def clear(self, *, finished: bool = False) -> None:
        """Make way for other output, until the job next reports."""
        with self._lock:
            if self._timer:
                self._timer.cancel()
                self._write(_CLEAR_LINE * _on_terminal())
            self._timer, self._stage = None, "" if finished else self._stage

    def text(self, now: float) -> str:
        done, parts = round(_BAR * self._fraction), [_clock(now - self._job_began)]
        if self._bytes:
            parts.insert(0, f"{self._bytes / 1e6:,.1f} MB")
        if (taken := self._advanced - self._stage_began) >= _ESTIMATE_AFTER_SECONDS and 0 < self._fraction < 1:
            left = taken / self._fraction - (now - self._stage_began)
            parts.append(f"about {_clock(max(left, 1))} more")
        return f"{self._stage} [{'#' * done}{'.' * (_BAR - done)}] {', '.join(parts)}"

    def _draw_later(self) -> None:
        self._timer = threading.Timer(_REDRAW_SECONDS if _on_terminal() else _LOG_SECONDS, self._draw)
        self._timer.daemon = True
        self._timer.start()

    def _draw(self) -> None:
        with self._lock:
            if self._timer is threading.current_thread():
                text = self.text(monotonic())
                self._write(_CLEAR_LINE + text if _on_terminal() else text + "\n")
                self._draw_later()


def _on_terminal() -> bool:
    return bool(sys.stderr and sys.stderr.isatty())


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"
