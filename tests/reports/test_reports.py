"""Reports, as files. `test_browser.py` opens them."""

import csv
import json
import re
import shlex
import subprocess
import sys
from html import unescape
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import robustkit
from robustkit import InputError
from tests import toys

SWAPS = toys.recipe({"good": ["okay"], "warm": ["mild"], "fine": ["okay"]})
WEIGHTS = {"good": 1, "warm": 1, "fine": 1}
ROWS = [("good", 1), ("a good warm film", 1), ("good warm fine", 1), ("dull", 0), ("dull too", 1)]


def written(*runs, to="report.html"):
    return robustkit.report(*runs, out=to).read_text(encoding="utf-8-sig")


def words_of(page):
    body = re.sub(r"<(style|script|svg)\b.*?</\1>", "", page, flags=re.S)
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", body)).split())


def figures(*runs):
    robustkit.report(*runs, out="figures.csv")
    with Path("figures.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def run(attack):
    return attack(toys.Keywords(WEIGHTS), ROWS, attack=SWAPS)


def test_the_curves_count_a_flip_from_what_it_took(run):
    assert [(s.within, s.rate.count) for s in run.summary.by_edits] == [
        (0, 4),
        (1, 3),
        (2, 2),
        (3, 1),
    ]
    costs = [row.queries for row in run.successes()]
    for step in run.summary.by_queries:
        assert step.rate.count == 4 - sum(cost <= step.within for cost in costs)
    assert run.summary.by_queries[-1].rate == run.summary.robust_accuracy


def test_without_labels_the_curves_are_of_success(attack):
    found = attack(toys.Keywords(WEIGHTS), [text for text, _ in ROWS], attack=SWAPS).summary
    assert [step.rate.count for step in found.by_edits] == [0, 1, 2, 3]


def test_an_attacks_page_has_its_parts_in_order(run):
    page = words_of(written(run))
    parts = [
        "Robust accuracy 20.0% 95% interval 3.6% to 62.4%",
        "Note (low_coverage)",
        "Rows by outcome",
    ]
    parts += [
        "against words changed",
        "against queries",
        "By class",
    ]
    parts += [
        "Words that break",
        "Next step",
        "Examples",
        "Settings",
        "robustkit attack MODEL DATA",
    ]
    places = [page.index(part) for part in parts]
    assert places == sorted(places)
    assert "By attack" not in page
    assert "good 3 warm 2 Next step" in page  # and not `fine`, with its one flip


@pytest.mark.parametrize("name", ["report.html", "report.md"])
def test_every_rate_on_a_page_is_one_of_the_summarys(run, name):
    saved = set()
    json.loads(
        (run.folder / "summary.json").read_text(),
        object_hook=lambda o: saved.update(
            ["{value:.1%} {low:.1%} {high:.1%} {count} {total}".format(**o)] if "low" in o else []
        ),
    )
    page = written(run, to=name)
    page = words_of(page) if name.endswith("html") else page
    shown = re.findall(r"([\d.]+%) \(?([\d.]+%) to ([\d.]+%), (\d+) of (\d+)", page)
    assert len(shown) > 12
    assert {" ".join(rate) for rate in shown} <= saved


def test_the_spreadsheet_has_the_summarys_figures_as_numbers(run):
    found = {row["figure"]: row for row in figures(run)}
    robust = run.summary.robust_accuracy
    assert {key: float(found["robust_accuracy"][key]) for key, _ in robust} == dict(robust)
    assert found["outcomes.fooled"]["value"] == "3"
    assert found["by_edits.2.rate"]["count"] == "2"
    assert found["top_words.good.flips"]["value"] == "3"


def test_users_text_stays_text_in_markdown_and_csv(attack):
    result = toys.hostile_run(attack)
    page = written(result, result.folder, attack(toys.Keywords({}), ROWS, attack=SWAPS), to="r.md")
    assert not re.search("[\x1b\u202e\u200b]", page)
    for token in MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(page):
        if token.type == "html_block":
            assert token.content.strip() in ("<details><summary>", "</summary>", "</details>")
        for part in token.children or ():
            assert part.type in ("text", "code_inline", "strong_open", "strong_close")
            assert part.type != "text" or not re.search("[@#<]|://", part.content)
    cells = [cell for row in figures(result) for cell in row.values()]
    assert not [cell for cell in cells if cell.startswith(("=", "@", "+")) or "\x1b" in cell]
    assert any(cell.startswith("'=") for cell in cells)


def test_the_command_on_the_page_reproduces_the_run(cli, victim_file):
    Path("my rows.csv").write_text("words;y\na good film;it's\u200b ok\nbad;-no\n")
    options = ["--text-column=words", "--label-column=y", "--labels=-no,it's\u200b ok", "--seed=3"]
    cli(
        "attack",
        victim_file,
        "my rows.csv",
        "--attack=deepwordbug",
        "--max-edits=2",
        *options,
        "--out=a",
    )
    line = re.findall(r"```sh\n(.*)\n```", written("a", to="r.md"))[-1]
    echo = f"robustkit() {{ printf '%s\\0' \"$@\"; }}; {line}"
    words = subprocess.check_output(["bash", "-c", echo], env={"LC_ALL": "C.UTF-8"}, text=True)
    cli(*words.split("\0")[:-1], "--out=b")
    assert robustkit.load("a").run.identity() == robustkit.load("b").run.identity()


@pytest.mark.parametrize("verb", [["explain"], ["attack", "--attack=deepwordbug"]])
def test_the_command_of_a_typed_text_gives_that_text(cli, checkpoint, verb):
    cli(*verb, checkpoint, "--text=-it's good, really", "--text", "a film", "--out=a")
    line = re.findall(r"```sh\n(.*)\n```", written("a", to="r.md"))[-1]
    cli(*shlex.split(line)[1:], "--out=b")
    assert robustkit.load("a").run.identity() == robustkit.load("b").run.identity()


def test_a_probes_command_names_its_files(cli, checkpoint):
    cli("probe", "negation", checkpoint, "--tuned", checkpoint, "--out=a")
    line = re.findall(r"```sh\n(.*)\n```", written("a", to="r.md"))[-1]
    assert shlex.split(line) == [
        "robustkit",
        "probe",
        "negation",
        checkpoint,
        "--tuned",
        checkpoint,
    ]


def test_the_next_step_clears_a_blocking_flag_before_anything_else(attack, checkpoint):
    def step(result):
        return written(result, to="r.md").partition("Next step")[2].partition("###")[0]

    swapped = [("good", 0), ("dull", 1)] * 10
    assert "--labels 1,0" in step(attack(toys.Keywords(WEIGHTS), swapped, attack=SWAPS))
    assert "robustkit harden MODEL" in step(attack(toys.Keywords(WEIGHTS), ROWS, attack=SWAPS))
    assert "robustkit export" in step(attack(toys.Keywords(WEIGHTS), ["good"], attack=SWAPS))
    flipped = attack(checkpoint, toys.reviews(20), attack="standard", threat="typo")
    assert f"robustkit harden {checkpoint} TRAIN --threat typo" in step(flipped)


def test_a_comparison_pairs_rows_by_content_and_marks_what_differs(attack, cli):
    def attacked(name, weights, rows=ROWS, recipe=SWAPS):
        model = toys.Keywords(weights)
        model.__name__ = name
        return attack(model, rows, attack=recipe, out=f"{name}-{recipe.name}").folder

    runs = [attacked("old", WEIGHTS), attacked("new", WEIGHTS | {"mild": 1, "dull": 1}, ROWS[::-1])]
    runs += [attacked("few", WEIGHTS, ROWS[:2])]
    runs += [attacked("old", WEIGHTS, recipe=toys.recipe(toys.Suffix(), name="suffix"))]
    page = written(*runs, to="r.md")
    assert "| old-toy | new-toy | 5 | 3 | 1 | +40.0 (" in page
    assert "| old-toy | few-toy | 2 | 0 | 0 |" in page
    assert "| old-toy | old-suffix |" not in page
    assert "`<few>` (other rows: not comparable)" in page
    assert re.findall(r"Not comparable.*different (\w+)", page) == ["rows", "threats"]
    assert re.search(r"Newly broken: 1\n\n- Row 1, labelled 0, classified 1: `dull`", page)
    said = " ".join(cli("report", *runs[:3], "--out=r.html").stdout.split())
    assert said.startswith("From old-toy to new-toy: Of 5 shared rows, 3 newly hold and 1 newly")
    assert "no clear difference (p = 0.62)" in said
    assert "Not comparable: few-toy" in said
    paired = {r["figure"]: r["value"] for r in figures(*runs[:2]) if r["against"]}
    assert (paired["paired.fixed"], paired["paired.difference"]) == ("3", "0.4")


def test_seeds_of_one_training_fold_and_other_settings_do_not(attack, checkpoint):
    runs = []
    for seed, epochs in ((0, 1), (1, 1), (0, 2)):
        model = robustkit.train(
            checkpoint, toys.reviews(24), seed=seed, epochs=epochs, progress=False
        )
        runs.append(attack(model, toys.reviews(10, 1), attack=SWAPS))
    first, second = (100 * run.summary.robust_accuracy.value for run in runs[:2])
    page = written(*runs, to="r.md")
    assert f"{(first + second) / 2:.1f}% ± {abs(first - second) / 2**0.5:.1f} (2 runs)" in page
    assert page.count("and 1 other seed") == 1


def test_two_runs_of_a_function_under_one_name_and_seed_are_compared_and_not_folded(run, attack):
    changed, reseeded = (
        attack(toys.Keywords(WEIGHTS | {"okay": 1}), ROWS, attack=SWAPS, seed=seed)
        for seed in (0, 1)
    )
    assert "Paired differences" in written(run, changed, to="r.md")
    assert "(2 runs)" in written(changed, reseeded, to="r.md")


def test_a_killed_run_is_marked_partial_in_every_format(run):
    header = json.loads((run.folder / "run.json").read_text())
    (run.folder / "run.json").write_text(json.dumps(header | {"status": "running"}))
    (run.folder / "summary.json").unlink()
    lines = (run.folder / "results.jsonl").read_text()
    for kept in (lines[: len(lines) // 2], ""):
        (run.folder / "results.jsonl").write_text(kept)
        for name in ("r.html", "r.md"):
            assert f"with {kept.count(chr(10))} of 5 rows done" in written(run.folder, to=name)
        assert {row["status"] for row in figures(run.folder)} == {"running"}


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("run.json", lambda text: text.replace('"format": 2', '"format": 9'), "has format 9"),
        ("run.json", lambda text: text[:40], "run.json is damaged"),
        ("summary.json", lambda text: "", "summary.json is damaged"),
        ("results.jsonl", lambda text: text.partition("\n")[2], "it has 4 of 5 lines"),
        ("results.jsonl", lambda text: "{\n" + text, "line 1, is damaged"),
    ],
)
def test_a_damaged_folder_is_refused_by_name(run, cli, name, damage, message):
    (run.folder / name).write_text(damage((run.folder / name).read_text()))
    Path("r.html").write_text("earlier")
    error = cli("report", run.folder, "--out=r.html", exits=2).stderr
    assert message in error
    assert run.folder.name in error
    assert Path("r.html").read_text() == "earlier"


def test_a_report_does_not_overwrite_the_data(attack):
    Path("rows.csv").write_text("text,label\ngood,1\n")
    result = attack(toys.Keywords(WEIGHTS), "rows.csv", attack=SWAPS)
    for out, message in (
        ("rows.csv", "own data"),
        ("r.pdf", "must end in"),
        ("rows.csv/r.md", "Cannot write"),
    ):
        with pytest.raises(InputError, match=message):
            robustkit.report(result, out=out)


def test_a_report_loads_no_model_library(run):
    code = f"import robustkit, sys; robustkit.report({str(run.folder)!r}, out='r.html'); "
    subprocess.run([sys.executable, "-c", code + "assert 'torch' not in sys.modules"], check=True)


def test_a_notebook_gets_the_page_in_a_frame(run):
    frame = run._repr_html_()
    assert unescape(re.search('srcdoc="(.*?)"', frame, re.S)[1]) == written(run)
