import pkgutil
import re
from pathlib import Path

import pytest

import startwin
from startwin import api

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("page", ["model", "contributing"])
def test_every_function_that_a_page_names_exists(page):
    names = re.findall(
        r"`((?:twin|bridge|agents|startwin)\.[\w.]+)`", (ROOT / f"docs/{page}.md").read_text(encoding="utf-8")
    )
    assert len(names) > 20
    assert all(pkgutil.resolve_name(name) for name in names)


def test_the_extending_page_names_every_public_name():
    page = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
    assert [name for name in api.__all__ if name not in page or getattr(startwin, name) is None] == []


def test_every_link_leads_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
        assert [link for link in links if not (page.parent / link).exists()] == []
