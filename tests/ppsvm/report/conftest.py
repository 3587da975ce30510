import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

from ppsvm.report import write_report


@pytest.fixture(scope="module")
def tab():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])
        # Without the page's own policy, which would hide a request or a script that the page should not have.
        yield browser.new_page(viewport={"width": 360, "height": 740}, bypass_csp=True)
        browser.close()


@pytest.fixture
def show(tab, tmp_path):
    """Open a model's report on a phone's screen, and check what must hold of every report."""
    requests = []

    def note(request):
        requests.append(request.url)

    def show(model):
        write_report(model, path := tmp_path / "report.html")
        requests.clear()
        tab.goto(path.as_uri())
        assert requests == [path.as_uri()]
        assert tab.locator("script, img, iframe, object, [src], [onerror], a:not([href^='#'])").count() == 0
        assert tab.evaluate("[...document.links].every(link => document.querySelector(link.hash))")
        tab.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
        assert tab.evaluate("document.documentElement.scrollWidth") <= 360
        assert not {"None", "nan", "inf"} & set(tab.inner_text("body").split())
        # The templates trim the line's end after a tag, which can run two sentences together.
        assert not re.search(r"[a-z]\.(?:[A-Z]|--)", " ".join(tab.locator("main p").all_inner_texts()))
        return tab

    tab.on("request", note)
    yield show
    tab.remove_listener("request", note)
