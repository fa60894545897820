"""Large inputs and whole commands: a report, many rows, long rows, audit and demo."""

import argparse
import csv
import itertools
import json
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.common import MODEL, Finished, data_file, print_table, run
from robustkit.core.files import ROW_CHARACTERS
from robustkit.data.dataset import load_dataset

Line = dict[str, object]

_DEFAULT, _TRANSFORMS = "--threat=synonym,typo", "--attack=transforms"
_BY_TABLES = ("--threat=typo", "--threat=unicode", "--threat=wordnet", _TRANSFORMS)
_LONG_ROWS = (
    *itertools.product(_BY_TABLES, ("scores", "labels")),
    ("--threat=synonym", "scores"),
    (_DEFAULT, "labels"),
)
_ATTACKED = "`{outcome}` after {queries:,} queries in {seconds:.1f} s"
_VICTIM = """
import csv
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

with open({train!r}, encoding="utf-8") as file:
    rows = list(csv.reader(file, delimiter="\\t", quoting=csv.QUOTE_NONE))[1:]
model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(*zip(*rows))
"""


def line(what: str, done: Finished, note: str = "") -> Line:
    cost = {"Seconds": f"{done.seconds:.1f}", "Peak GB": f"{done.peak_mb / 1024:.2f}"}
    return {"Command": what, **cost, "": note}


def command(*arguments: object) -> Finished:
    return run([sys.executable, "-m", "robustkit", *arguments])


def sentences(scratch: Path, rows: int) -> Path:
    """SST's training rows over and over, each with a number of its own."""
    path, source = scratch / f"{rows}.csv", load_dataset(data_file("sst/train.tsv")).rows
    with path.open("w", encoding="utf-8", newline="") as file:
        numbered = zip(range(rows), itertools.cycle(source))
        csv.writer(file).writerow(["text", "label"])
        csv.writer(file).writerows((f"{row.fields[0]} {n}", row.label) for n, row in numbered)
    return path


def pipeline(scratch: Path) -> str:
    code = _VICTIM.format(train=str(data_file("sst/train.tsv").resolve()))
    (scratch / "victim.py").write_text(code, encoding="utf-8")
    return f"{scratch / 'victim.py'}:model"


def quick_victim(scratch: Path) -> Iterator[Line]:
    for flag in ("--threat=typo", "--attack=pwws"):
        given = [pipeline(scratch), data_file("sst/dev.tsv"), flag, "--no-judge", "--fresh"]
        done = command("attack", *given, "--json", f"--out={scratch / 'quick'}")
        found = json.loads(done.stdout)
        rate = f"{found['queries'] / found['seconds']:,.0f} texts a second"
        yield line(f"`attack {flag}`, 872 rows", done, rate)


def large_files(scratch: Path) -> Iterator[Line]:
    for rows in (100_000, 1_000_000):
        given = [pipeline(scratch), sentences(scratch, rows), "--threat=typo", "--limit=100"]
        yield line(
            f"`attack --limit 100` of {rows:,} rows",
            command("attack", *given, f"--out={scratch / str(rows)}"),
        )


def long_report(scratch: Path) -> Iterator[Line]:
    from playwright.sync_api import sync_playwright

    for rows in (1_000, 10_000):
        given = [pipeline(scratch), sentences(scratch, rows), "--attack=deepwordbug", "--fresh"]
        yield line(
            f"`attack` on all of {rows:,} rows",
            command("attack", *given, f"--out={scratch / 'long'}"),
        )
    page = scratch / "report.html"
    done = command("report", scratch / "long", f"--out={page}")
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        started = time.perf_counter()
        tab.goto(page.as_uri())
        tab.get_by_label("Search").wait_for()
        opens = time.perf_counter() - started
    yield line(
        "`report` on that", done, f"{page.stat().st_size / 1e6:.1f} MB, opens in {opens:.1f} s"
    )


def long_rows(scratch: Path) -> Iterator[Line]:
    """A row of 100,000 characters beside one of 10,000, where no edit flips the model."""
    for search, victim in _LONG_ROWS:
        done, (first, short, long) = rows_of(scratch, search, victim, 10_000, 100_000)
        ratio = f"{long['seconds'] / short['seconds']:.1f} times the cost of 10,000 characters"
        what = f"`attack {search}`, {victim}, 100,000 characters"
        floor = f"{first['peak_gb']:.2f} GB on a short row"
        yield line(what, done, f"{_ATTACKED.format(**long)}, {ratio}, {floor}")


def longest_row(scratch: Path) -> Iterator[Line]:
    """A row at the limit. Labels cost most, since each random text edits a fifth of the words."""
    for search, victim in ((_DEFAULT, "scores"), (_DEFAULT, "labels"), (_TRANSFORMS, "scores")):
        done, (_, row) = rows_of(scratch, search, victim, ROW_CHARACTERS)
        what = f"`attack {search}`, {victim}, {ROW_CHARACTERS:,} characters"
        yield line(what, done, _ATTACKED.format(**row))


def truncated_row(scratch: Path) -> Iterator[Line]:
    """A model that reads 128 tokens, on a row that just fills them and on one far longer."""
    done, (_, short, long) = rows_of(scratch, "--threat=typo", "distilbert", 1_000, 50_000)
    note = f"{_ATTACKED.format(**long)}; 1,000 characters: {_ATTACKED.format(**short)}"
    yield line("`attack --threat=typo --max-length 128`, 50,000 characters", done, note)


def rows_of(scratch: Path, search: str, victim: str, *sizes: int) -> tuple[Finished, list[Any]]:
    done = run([sys.executable, "-m", "benchmarks.long_row", scratch, search, victim, *sizes])
    return done, json.loads(done.stdout)


def default_threat(scratch: Path) -> Iterator[Line]:
    """The default beside each of its members alone."""
    for threat in ("synonym,typo", "synonym", "typo"):
        given = [MODEL, data_file("sst/dev.tsv"), "--limit=200", f"--threat={threat}", "--json"]
        done = command("attack", *given, f"--out={scratch / threat}")
        found = json.loads(done.stdout)
        note = f"{found['robust_accuracy']['value']:.1%} robust, {found['queries']:,} queries"
        yield line(f"`attack --threat {threat}`, 200 rows", done, note)


def demo(scratch: Path) -> Iterator[Line]:
    yield line("`demo`", command("demo", f"--out={scratch / 'demo'}"))


def audit(scratch: Path) -> Iterator[Line]:
    done = command("audit", MODEL, data_file("sst/dev.tsv"), f"--out={scratch / 'audit'}")
    parts = sorted((scratch / "audit").glob("*/run.json"))
    seconds = (f"{p.parent.name} {json.loads(p.read_bytes())['seconds']:.0f}" for p in parts)
    yield line("`audit`, 100 rows", done, ", ".join(seconds))


def main() -> None:
    every = (
        quick_victim,
        large_files,
        long_report,
        long_rows,
        longest_row,
        truncated_row,
        default_threat,
        demo,
        audit,
    )
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    with tempfile.TemporaryDirectory() as folder:
        chosen = (parts[name](Path(folder)) for name in parser.parse_args().parts)
        print_table([each for part in chosen for each in part])


if __name__ == "__main__":
    main()
