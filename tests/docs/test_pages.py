"""Links resolve, and examples of settings load."""

import re
import tomllib
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest

from devskills.settings import load_configuration
from tests.docs.manual import PAGES, list_code_blocks, parse_tokens
from tests.support.tools import PROJECT


def list_anchors(page):
    """Return the anchors that GitHub generates for the headings."""
    titles = (text for tag, text in pairwise(parse_tokens(page)) if tag.type == "heading_open")
    headings = ("".join(child.content for child in title.children).lower() for title in titles)
    return {re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings}


def is_resolvable(page, link):
    target = (PROJECT / page).parent / unquote(link.path) if link.path else PROJECT / page
    return target.exists() and (not link.fragment or link.fragment in list_anchors(target))


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_every_relative_link_resolves(page):
    links = [
        urlsplit(token.attrGet("href") or token.attrGet("src") or "")
        for token in parse_tokens(page)
    ]
    relative = [link for link in links if not link.scheme and (link.path or link.fragment)]
    assert [link.geturl() for link in relative if not is_resolvable(page, link)] == []


@pytest.mark.parametrize(
    "block", [block for page in PAGES for block in list_code_blocks(page, "toml")]
)
def test_every_example_of_settings_loads(block, user_settings, tmp_path):
    if "project" not in tomllib.loads(block):  # that is a pyproject.toml
        user_settings(block)
        assert load_configuration(tmp_path).sources
