"""The manual stays small, and all that its pages point to exists."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("benchmarks/**/*.md")]
TOP_FOLDERS = ".ci|benchmarks|common|coordinator|deploy|docs|parties|ppsvm|protos|tests"
every_page = pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: str(page.relative_to(ROOT)))


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors_of(page):
    """The anchors that GitHub gives to the headings. A repeated heading is reached only at its first place."""
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    return broken


def missing_paths(page):
    paths = re.findall(rf"`((?:{TOP_FOLDERS})/[^`\s:]*)[^`]*`", prose_of(page))
    return [path for path in paths if not any(ROOT.glob(path))]


@every_page
def test_every_relative_link_and_anchor_resolves(page):
    assert broken_links(page) == []


@every_page
def test_every_repository_path_exists(page):
    assert missing_paths(page) == []


def test_the_checks_find_what_is_broken(tmp_path):
    page = tmp_path / "page.md"
    links = "[a](#a-partys-partytoml) [b](page.md#gone) [c](gone.md) [d](https://example.org)"
    page.write_text(f"# A party's `party.toml`\n\n{links} `docs/` `docs/gone.md`\n")
    assert broken_links(page) == ["page.md#gone", "gone.md"]
    assert missing_paths(page) == ["docs/gone.md"]


def test_the_manual_has_at_most_16_pages():
    assert len(list(ROOT.glob("docs/**/*.md"))) <= 16
