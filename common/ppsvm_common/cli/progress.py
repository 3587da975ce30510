"""The line that shows how a job goes: its stage, its traffic, the time so far, and an estimate of the rest."""

import collections
import sys
import threading
from collections.abc import Callable
from time import monotonic

_CLEAR_LINE = "\r\033[K"
_BAR = 12
_REDRAW_SECONDS = 0.25
_LOG_SECONDS = 30  # Where no terminal can redraw it, a long job adds a line this often.
_ESTIMATE_AFTER_SECONDS = 2
_PACE_SAMPLES = 30  # Of the bytes, at least a second apart.
_STALL_SECONDS = 10


class ProgressLine:
    """Its methods may be called from any thread. It keeps the time moving by itself."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self._write, self._lock = write, threading.RLock()
        self._timer: threading.Timer | None = None
        self._stage, self._fraction, self._bytes, self._expected = "", 0.0, 0, 0.0
        self._job_began = self._stage_began = self._advanced = self._moved = 0.0
        self._recent = collections.deque[tuple[float, int]](maxlen=_PACE_SAMPLES)  # The time, and the bytes by then.

    def show(self, stage: str, fraction: float) -> None:
        with self._lock:
            now = monotonic()
            if not self._stage:
                self._job_began = now
            if stage != self._stage or fraction < self._fraction:
                self._stage_began = now
            self._stage, self._fraction, self._advanced = stage, min(max(fraction, 0), 1), now
            if self._timer is None:
                self._draw_later()

    def expect(self, size: float) -> None:
        """A job, or another attempt at one, is about to send this much."""
        with self._lock:
            self._expected = self._bytes + size
            self._recent.clear()
            self._recent.append((monotonic(), self._bytes))

    def moved(self, size: int) -> None:
        with self._lock:
            self._bytes, self._moved = self._bytes + size, monotonic()
            if self._recent and self._moved > self._recent[-1][0] + 1:
                self._recent.append((self._moved, self._bytes))

    def clear(self, *, finished: bool = False) -> None:
        """Make way for other output, until the job next reports."""
        with self._lock:
            if self._timer:
                self._timer.cancel()
                self._write(_CLEAR_LINE * _on_terminal())
            self._timer = None
            if finished:
                self._stage, self._bytes, self._expected = "", 0, 0.0

    def text(self, now: float) -> str:
        done, parts = round(_BAR * self._fraction), [_clock(now - self._job_began)]
        if self._bytes:
            whole = f" of {self._expected / 1e6:,.1f}" * (self._expected > self._bytes)
            parts.insert(0, f"{self._bytes / 1e6:,.1f}{whole} MB")
        if (still := now - max(self._advanced, self._moved)) >= _STALL_SECONDS:
            parts.append(f"waiting for {_clock(still)}")
        elif left := self._seconds_left():
            parts.append(f"about {_clock(max(left, 1))} more")
        return f"{self._stage} [{'#' * done}{'.' * (_BAR - done)}] {', '.join(parts)}"

    def _seconds_left(self) -> float:
        """By the stage's pace or by the link's, whichever ends sooner. A slow start inflates either. 0 if unknown."""
        paces = [(self._advanced - self._stage_began, self._fraction, 1 - self._fraction)]
        if self._recent:
            then, before = self._recent[0]
            paces.append((self._moved - then, self._bytes - before, self._expected - self._bytes))
        known = (pace for pace in paces if pace[0] >= _ESTIMATE_AFTER_SECONDS and min(pace) > 0)
        return min((taken * rest / done for taken, done, rest in known), default=0)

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
