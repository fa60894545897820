"""Reading reports in tests."""

import re
from html import unescape

import robustkit


def written(*runs, to="report.html"):
    return robustkit.report(*runs, out=to).read_text(encoding="utf-8-sig")


def words_of(page):
    body = re.sub(r"<(style|script|svg)\b.*?</\1>", "", page, flags=re.S)
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", body)).split())


def page_of(*runs):
    return words_of(written(*runs))


def commands_of(*runs):
    """The page's commands, in order. The last one reproduces the run."""
    found = re.findall(r'<div class="command"><code>(.*?)</code>', written(*runs), re.S)
    return [line for block in found for line in unescape(block).split("\n")]
