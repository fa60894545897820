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
from tests.reports.pages import commands_of, page_of, words_of, written

SWAPS = toys.recipe({"good": ["okay"], "warm": ["mild"], "fine": ["okay"]})
WEIGHTS = {"good": 1, "warm": 1, "fine": 1}
ROWS = [("good", 1), ("a good warm film", 1), ("good warm fine", 1), ("dull", 0), ("dull too", 1)]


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
    parts = ["Edits cut this model's accuracy from 80.0% to 20.0%.", "Clean accuracy 80.0% 4 of 5"]
    parts += ["Robust accuracy 20.0% 1 of 5; 3.6% to 62.4%", "Attacker's success rate 75.0% 3 of 4"]
    parts += ["What gets through", "For example", "Next step", "Note (low_coverage)", "By class"]
    parts += ["Examples", "against words changed", "against queries", "Words that break"]
    parts += ["Rows by outcome", "Method and settings"]
    places = [page.index(part) for part in parts]
    assert places == sorted(places)
    assert "By attack" not in page
    assert "good 3 warm 2 Rows by outcome" in page  # and not `fine`, with its one flip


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
    assert len(shown) > (5 if name.endswith("html") else 2)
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
    page += written(result, to="r.md")
    assert not re.search("[\x1b\u202e\u200b]", page)
    for token in MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(page):
        assert token.type != "html_block"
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
    line = commands_of("a")[-1]
    echo = f"robustkit() {{ printf '%s\\0' \"$@\"; }}; {line}"
    words = subprocess.check_output(["bash", "-c", echo], env={"LC_ALL": "C.UTF-8"}, text=True)
    cli(*words.split("\0")[:-1], "--out=b")
    assert robustkit.load("a").run.identity() == robustkit.load("b").run.identity()


@pytest.mark.parametrize("verb", [["explain"], ["attack", "--attack=deepwordbug"]])
def test_the_command_of_a_typed_text_gives_that_text(cli, checkpoint, verb):
    cli(*verb, checkpoint, "--text=-it's good, really", "--text", "a film", "--out=a")
    line = commands_of("a")[-1]
    cli(*shlex.split(line)[1:], "--out=b")
    assert robustkit.load("a").run.identity() == robustkit.load("b").run.identity()


def test_a_probes_command_names_its_files(cli, checkpoint):
    cli("probe", "negation", checkpoint, "--tuned", checkpoint, "--out=a")
    line = commands_of("a")[-1]
    assert shlex.split(line) == [
        "robustkit",
        "probe",
        "negation",
        checkpoint,
        "--tuned",
        checkpoint,
    ]


def test_markdown_is_the_first_screen_alone(attack):
    result = attack(
        toys.Keywords(WEIGHTS), [(f"good film {n}", 1) for n in range(300)], attack=SWAPS
    )
    page = written(result, to="r.md")
    assert page.count("- Row ") == 3
    assert "robustkit " in page
    assert len(page) < 2000


def test_the_examples_are_small_sure_and_of_different_kinds(attack):
    rows = [
        ("a good warm fine film that many people saw", 1),  # three edits
        ("good", 1),  # its one word is all of it
        ("this was a good film to see", 1),
        ("that was a superb film to see", 1),  # the model is surer of it
        ("a film with a charming cast in it", 1),
    ]

    class Kinds(toys.Table):
        def propose(self, text, positions, rng):
            found = yield from super().propose(text, positions, rng)
            return {
                place: [e._replace(kind="typo") if e.old == "charming" else e for e in edits]
                for place, edits in found.items()
            }

    swaps = {word: ["plain"] for word in (*WEIGHTS, "superb", "charming")}
    model = toys.Keywords(WEIGHTS | {"superb": 3, "charming": 0.6})
    page = written(attack(model, rows, attack=toys.recipe(Kinds(swaps))), to="r.md")
    assert re.findall(r"- Row (\d)", page) == ["3", "4", "2"]


def test_the_verdict_fits_the_run(attack):
    def verdict(rows, weights=WEIGHTS, **options):
        page = written(attack(toys.Keywords(weights), rows, attack=SWAPS, **options), to="r.md")
        return re.search(r"\*\*(.*?)\*\*", page)[1]

    rows = [("good", 1), ("good great", 1), ("fine warm", 0)]
    assert verdict(["good"]) == "Of this model's answers, edits change 100.0%."
    assert verdict(rows[:2], {"good": 1, "great": 1}, positive="1") == (
        'Edits cut the share of "1" that this detector catches from 100.0% to 50.0%.'
    )
    assert verdict(rows[1:], {"great": 1}) == (
        "No edit that was tried lowers this model's accuracy, which is 100.0%."
    )
    assert verdict([("good", 0), ("dull", 1)] * 10).startswith("This run gives no verdict, since")
    unedited = [("great", 1), ("dull", 0)]
    assert verdict([("good", 1), *unedited], {"good": 1, "great": 1}).endswith(
        "from 100.0% to 66.7%, and a complete search may do more."
    )
    assert verdict(unedited, {"great": 1}).endswith(
        "no verdict, since the flag `low_coverage` blocks."
    )
    assert verdict([("good", 0)]) == "No row was attacked, so there is no verdict."


def test_runs_of_other_kinds_are_listed_with_their_findings(probe):
    own = {"methods": "leave-one-out"}
    runs = [probe("faithfulness", toys.Keywords(WEIGHTS), ROWS[:n], own) for n in (2, 3)]
    page = written(*runs, to="r.md")
    assert all(run.summary.verdict[:40] in page for run in runs)


def test_a_comparison_pairs_rows_by_content_and_marks_what_differs(attack, cli):
    def attacked(name, weights, rows=ROWS, recipe=SWAPS):
        model = toys.Keywords(weights)
        model.__name__ = name
        return attack(model, rows, attack=recipe, out=f"{name}-{recipe.name}").folder

    runs = [attacked("old", WEIGHTS), attacked("new", WEIGHTS | {"mild": 1, "dull": 1}, ROWS[::-1])]
    runs += [attacked("few", WEIGHTS, ROWS[:2])]
    runs += [attacked("old", WEIGHTS, recipe=toys.recipe(toys.Suffix(), name="suffix"))]
    page = page_of(*runs)
    assert "old-toy new-toy 5 3 1 +40.0 (" in page
    assert "old-toy few-toy 2 0 0" in page
    assert "old-toy old-suffix" not in page
    assert "It is not comparable with <old>, which had other rows" in page
    assert re.findall(r"Not comparable.*?different (\w+)", page) == ["rows", "threats"]
    assert "Newly broken: 1 Row 1, labelled 0, classified 1 dull" in page
    assert "for the first model" not in page + page_of(runs[0], runs[2])
    said = " ".join(cli("report", *runs[:3], "--out=r.html").stdout.split())
    assert said.startswith("From old-toy to new-toy: Of 5 shared rows, 3 newly hold and 1 newly")
    assert "no clear difference (p = 0.62)" in said
    assert "Not comparable: few-toy" in said
    paired = {r["figure"]: r["value"] for r in figures(*runs[:2]) if r["against"]}
    assert (paired["paired.fixed"], paired["paired.difference"]) == ("3", "0.4")


@pytest.mark.filterwarnings("error:constrained_layout")  # long names must leave the plot room
def test_two_runs_on_the_same_rows_get_a_verdict_and_show_their_gates(attack):
    rows = [(f"good film {n}", 1) for n in range(8)]
    before = attack(toys.Keywords(WEIGHTS), rows, attack=SWAPS, fail_under=0.5)
    after = attack(toys.Keywords(WEIGHTS | {"okay": 1}), rows, attack=SWAPS)
    page = written(before, after, to="r.md")
    assert "0.0% for the first model and 100.0% for the second, which is harder to fool." in page
    assert "Gate failed" in page
    assert "easier to fool" in page_of(after, before)


def test_seeds_of_one_training_fold_and_other_settings_do_not(attack, checkpoint):
    runs = []
    for seed, epochs in ((0, 1), (1, 1), (0, 2)):
        model = robustkit.train(
            checkpoint, toys.reviews(24), seed=seed, epochs=epochs, progress=False
        )
        runs.append(attack(model, toys.reviews(10, 1), attack=SWAPS))
    first, second = (100 * run.summary.robust_accuracy.value for run in runs[:2])
    page = written(*runs, to="r.md")
    assert f"| Robust accuracy: toy | {(first + second) / 2:.1f}% (" in page
    assert page.count("and 1 other seed") == 1


def test_two_runs_of_a_function_under_one_name_and_seed_are_compared_and_not_folded(run, attack):
    changed, reseeded = (
        attack(toys.Keywords(WEIGHTS | {"okay": 1}), ROWS, attack=SWAPS, seed=seed)
        for seed in (0, 1)
    )
    assert "Paired differences" in page_of(run, changed)
    assert "means over up to 2 seeds" in written(changed, reseeded, to="r.md")


def test_a_killed_run_is_marked_unfinished_in_every_format(run):
    header = json.loads((run.folder / "run.json").read_text())
    (run.folder / "run.json").write_text(json.dumps(header | {"status": "running"}))
    (run.folder / "summary.json").unlink()
    lines = (run.folder / "results.jsonl").read_text()
    for kept in (lines[: len(lines) // 2], ""):
        (run.folder / "results.jsonl").write_text(kept)
        for name in ("r.html", "r.md"):
            assert f"{kept.count(chr(10))} of 5 rows done" in written(run.folder, to=name)
        assert {row["status"] for row in figures(run.folder)} == {"running"}


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("run.json", lambda text: re.sub(r'"format": \d', '"format": 9', text), "has format 9"),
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


def test_a_comparison_lists_every_kind_that_got_worse_counted_or_not(attack):
    def guard(texts):
        """It reads tag characters, and is fooled by any other disguise."""
        shown = ("".join(chr(ord(c) % 0xE0000) for c in text) for text in texts)
        return [0.9 if "banana" in text.lower() else 0.1 for text in shown]

    def cleaner(text):
        return "".join(c for c in text if ord(c) < 0xE0000 and not c.isupper())

    rows = [(f"say banana {word}", 1) for word in ("now", "twice", "today", "again", "too")]
    options = {"attack": "transforms", "positive": "1"}
    plain = attack(guard, rows, **options)
    cleaned = attack(guard, rows, preprocess=cleaner, baseline=plain.folder, **options)
    page = written(plain, cleaned, to="r.md")
    assert "0 newly hold and 0 newly fail" in page
    assert "case in transforms (5 newly fail, 0 newly hold)" in page
    assert "tags in transforms (5 newly fail, 0 newly hold; no rate counts it)" in page
    assert "Worse under" not in written(cleaned, plain, to="back.md")
