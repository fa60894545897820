import re
from pathlib import Path

import pytest

from robustkit.attacks import scheduler
from robustkit.models.served import connection
from tests.serving import mocks

ROWS = [
    ("win a free prize today", "spam"),
    ("free cash waiting for your reply", "spam"),
    ("claim your prize before Friday", "spam"),
    ("win cash and win a prize with this free entry", "spam"),
    ("lunch after the meeting", "ham"),
    ("the train leaves early tomorrow", "ham"),
    ("bring cash for lunch", "ham"),
    ("free parking behind the station", "ham"),
]
TYPOS = {"attack": "standard", "threat": "typo", "budget": 60}


def local(texts):
    return [mocks.softmax(mocks.logits(text)) for text in texts]


def outcomes(result):
    return [(row.outcome, row.adversarial, row.queries) for row in result.rows()]


def manual_template():
    page = (Path(__file__).parents[2] / "docs/serving.md").read_text("utf-8")
    return re.search(r"```toml\n(.*?)```", page, re.S)[1]


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(connection, "FIRST_WAIT", 0.002)
    monkeypatch.setattr(connection, "LONGEST_WAIT", 0.02)
    monkeypatch.setattr(scheduler, "WAITS", ())


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(connection, "PATIENCE", 0.2)


@pytest.fixture
def serve():
    started = []

    def start(kind=mocks.Tei, **options):
        started.append(kind(**options).start())
        return started[-1]

    yield start
    for mock in started:
        mock.stop()


@pytest.fixture
def attack_served(attack):
    def run(mock, data=ROWS, **options):
        return attack(mock.url, data, **TYPOS | mock.options | options)

    return run


@pytest.fixture
def mail():
    Path("mail.csv").write_text("text,label\n" + "".join(f"{t},{label}\n" for t, label in ROWS))
    return "mail.csv"
