"""Every relative link in the Markdown files names a file, and a heading, that exists."""

import re

import pytest
from harness import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def read_without_code_blocks(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def get_anchors(page):
    """Returns the anchors that GitHub derives from the headings of `page`."""
    headings = re.findall(r"^#+ (.*)", read_without_code_blocks(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def get_relative_links(page):
    links = re.findall(r"\]\(([^)\s]+)\)", read_without_code_blocks(page))
    return [link for link in links if "://" not in link]


def find_broken_links(page):
    broken_links = []
    for link in get_relative_links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in get_anchors(target)):
            broken_links.append(link)
    return broken_links


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    assert find_broken_links(page) == []


def test_missing_file_and_missing_heading_are_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# What `-t` finds\n```sh\n# comment\n```\n"
        "[a](#what--t-finds) [b](page.md#comment) [c](missing.md) [d](page.md)\n"
    )
    assert find_broken_links(page) == ["page.md#comment", "missing.md"]


def test_readme_links_to_every_page():
    expected = {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")}
    assert expected - set(get_relative_links(ROOT / "README.md")) == set()
