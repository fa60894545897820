"""No command destroys a file that it did not write, and nothing saved holds a secret."""

from pathlib import Path

import pytest

import robustkit
from robustkit import InputError
from robustkit.core.errors import describe
from tests import toys

MINE = "text,label\nmy own work,1\n"


@pytest.fixture
def commands(cli, victim_file, monkeypatch):
    toys.stand_in_judge(monkeypatch)
    Path("pairs.csv").write_text("original,edited\ngood,fine\n")
    cli("attack", victim_file, "--text=a good film", "--out=run", *toys.LIGHT)
    return {"export": ["run"], "report": ["run"], "judge": ["pairs.csv"]}


@pytest.mark.parametrize("verb", ["export", "report", "judge"])
def test_a_command_replaces_only_what_it_wrote_itself(cli, commands, verb):
    command, out = [verb, *commands[verb], "--out=out.csv"], Path("out.csv")
    Path("out.csv.partial").write_text(MINE)
    out.write_text(MINE)
    assert "--overwrite" in cli(*command, exits=2).stderr
    assert out.read_text() == MINE

    cli(*command, "--overwrite")
    cli(*command)
    other = "report" if verb == "export" else "export"
    cli(other, "run", "--out=out.csv", exits=2)

    reviewed = out.read_bytes() + b"a note from a review\n"
    out.write_bytes(reviewed)
    cli(*command, exits=2)
    assert (out.read_bytes(), Path("out.csv.partial").read_text()) == (reviewed, MINE)


def test_not_even_overwrite_replaces_a_runs_own_data():
    for name, seed in (("train.csv", 0), ("dev.csv", 1)):
        rows = "".join(f"{text},{label}\n" for text, label in toys.reviews(12, seed))
        Path(name).write_text(f"text,label\n{rows}")
    options = {"vectors": "random", "epochs": 1, "progress": False}
    run = robustkit.train("average", "train.csv", dev="dev.csv", **options)
    with pytest.raises(InputError, match="own data"):
        robustkit.report(run, out="dev.csv", overwrite=True)


def test_a_fresh_audit_deletes_only_its_own_files():
    def audit(parts):
        options = {"out": "audit", "fresh": True, "progress": False}
        return robustkit.audit(toys.Keywords({"good": 1}), ["good film"], parts=parts, **options)

    audit("typo,transforms,explain")
    robustkit.export("audit/typo", "audit/typo/reviewed.csv")
    robustkit.report("audit/typo", out="audit/explain/notes.md")
    robustkit.attack(toys.Keywords({}), ["a film"], threat="typo", out="audit/synonym")
    assert audit("typo").summary.outcomes["fooled"] == 1
    assert Path("audit/typo/reviewed.csv").exists()
    assert [p.name for p in Path("audit/explain").glob("[!.]*")] == ["notes.md"]
    assert not Path("audit/transforms").exists()
    assert robustkit.load("audit/synonym").summary.rows == 1


def test_fresh_hardening_deletes_only_its_own_files(checkpoint):
    options = {"defense": "freelb", "threat": "typo", "epochs": 1, "progress": False, "fresh": True}
    for _ in range(2):
        robustkit.harden(checkpoint, toys.reviews(8), dev=toys.reviews(2, 1), out="out", **options)
        kept = [Path("out", folder, "notes.txt") for folder in ("", "after", "plain")]
        found = [path.exists() for path in kept]
        for path in kept:
            path.write_text(MINE)
    assert found == [True] * 3


@pytest.mark.parametrize(
    "message",
    [
        "429 for url: https://api.example.invalid/v1?key=SECRET",
        "Max retries exceeded with url: /v1/classify?user=1&k=SECRET (Caused by timeout)",
        "Cannot reach https://robot:SECRET@api.example.invalid/v1",
        "Cannot reach redis://:p@ssSECRET@cache.example.invalid",
        "Bad header: {'Authorization': 'Bearer SECRET'}",
        "Rejected bearer SECRET.",
        "Authorization: Basic SECRET==",
        'Bad body {"api_key": "SECRET", "n": 1}',
        "connect(password='SECRET') failed",
        "x-api-key: SECRET",
        "Incorrect API key provided: SECRET",
        "The key sk-proj-0123456789SECRET0123456789 has expired",
        "Nobody knows fromenvSECRET",
    ],
)
def test_secrets_are_masked_in_any_error(message, monkeypatch):
    monkeypatch.setenv("MODERATION_API_KEY", "fromenvSECRET")
    assert "SECRET" not in describe(RuntimeError(message))


def test_the_rest_of_an_error_stays_readable():
    message = "Is the token 'a' known? See https://example.invalid/a for user@example.invalid"
    assert describe(InputError(message)) == message


def test_a_victims_secret_reaches_no_file_and_no_terminal(cli):
    Path("served.py").write_text(
        "def predict(texts):\n"
        "    if any('boom' in text for text in texts):\n"
        "        raise OSError('429 for url: https://api.example.invalid/v1?key=SECRET')\n"
        "    return [0.9] * len(texts)\n"
    )
    Path("rows.txt").write_text("a film\nboom\n")
    said = cli("audit", "served.py:predict", "rows.txt", "--parts=typo,explain", "--out=a", exits=3)
    assert "api.example.invalid/v1?***" in said.stdout
    saved = [path.read_bytes() for path in Path("a").rglob("*") if path.is_file()]
    assert not any(b"SECRET" in content for content in [*saved, said.output.encode()])


def test_the_working_directory_is_no_secret(cli, victim_file, monkeypatch):
    monkeypatch.setenv("PWD", str(Path.cwd()))
    missing = Path.cwd() / "missing.csv"
    assert str(missing) in cli("attack", victim_file, missing, exits=2).stderr
