import threading

from ppsvm_common.cli import progress
from ppsvm_common.cli.progress import ProgressLine


def test_the_line_has_words_bytes_the_time_so_far_and_an_estimate(monkeypatch):
    line, now = ProgressLine(print), [100.0]
    monkeypatch.setattr(progress, "monotonic", lambda: now[0])
    line.show("matching rows", 0)
    assert line.text(101) == "matching rows [............] 0:01"
    now[0] = 130
    line.show("training on noisy sums", 0)
    line.moved(12_340_000)
    now[0] = 190
    line.show("training on noisy sums", 0.25)
    assert line.text(195) == "training on noisy sums [###.........] 12.3 MB, 1:35, about 3:00 more"
    assert line.text(202) == "training on noisy sums [###.........] 12.3 MB, 1:42, waiting for 0:12"
    line.clear(finished=True)
    line.show("solving", 0)
    assert line.text(3800) == "solving [............] 1:00:10, waiting for 1:00:10"
    line.clear()


def test_the_bytes_that_are_expected_give_an_estimate_where_the_stage_gives_none(monkeypatch):
    line, now = ProgressLine(print), [100.0]
    monkeypatch.setattr(progress, "monotonic", lambda: now[0])
    line.expect(8e6)
    line.show("adding Gram matrices", 0)
    now[0] = 110
    line.moved(2_000_000)
    assert line.text(110) == "adding Gram matrices [............] 2.0 of 8.0 MB, 0:10, about 0:30 more"
    line.moved(7_000_000)
    assert line.text(111) == "adding Gram matrices [............] 9.0 MB, 0:11"
    line.clear()


def test_a_log_gets_a_plain_line_now_and_then_while_nothing_is_reported(monkeypatch):
    monkeypatch.setattr(progress, "_LOG_SECONDS", 0.01)
    written, count = [], threading.Semaphore(0)
    line = ProgressLine(lambda text: (written.append(text), count.release()))
    line.show("solving", 0.5)
    assert count.acquire(timeout=30) and count.acquire(timeout=30)
    line.clear()
    assert all(text.startswith("solving [######......]") and text.endswith("\n") for text in written[:2])
