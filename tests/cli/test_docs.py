"""The manual's links lead somewhere, and its first steps print what it says."""

import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
START = (ROOT / "docs/getting-started.md").read_text()


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def anchors(page):
    """As GitHub makes them."""
    found = tokens(page)
    headings = [found[i + 1].content for i, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    inline = [child for token in tokens(page) for child in token.children or []]
    links = [token.attrs.get("href") or token.attrs.get("src") for token in inline if token.attrs]
    broken = []
    for link in (link for link in links if not link.startswith("http")):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


@pytest.mark.parametrize(("name", "status"), [("first.py", 0), ("race.py", 3), ("cast.py", 1)])
def test_getting_started(foothill, tmp_path, name, status):
    step = rf"(?s)```python\n(# {name}\n.*?)```\s+```console\n\$ foothill (.*?)\n(.*?)```"
    script, command, shown = re.search(step, START).groups()
    (tmp_path / name).write_text(script)
    result = foothill(*command.split())
    assert result.returncode == status
    assert [line for line in shown.splitlines() if line not in result.stdout + result.stderr] == []
