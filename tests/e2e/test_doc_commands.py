"""Every command of the manual runs, page by page, on small stand-ins for its files."""

import json
import re
import shlex
import shutil
import tarfile
from pathlib import Path

import pytest
import transformers

import robustkit
from tests import toys
from tests.e2e.test_distributed import launch
from tests.serving import mocks

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SFU = """<DOCUMENT><P><SENTENCE><W>It</W><W>is</W><cue ID="1" type="negation"><W>not</W></cue>
<xcope ID="2"><ref ID="3" SRC="1"/><W>good</W></xcope></SENTENCE></P></DOCUMENT>"""


def commands(page):
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.S)
    lines = (shlex.split(line, comments=True) for block in blocks for line in block.splitlines())
    return [words for words in lines if words and words[0] != "make"]


def write_rows(name, header, rows):
    Path(name).write_text("".join(",".join(map(str, row)) + "\n" for row in [header, *rows]))


@pytest.fixture
def servers():
    """What the manual's URLs stand for."""
    started = {"8080": mocks.Tei().start(), "8000": mocks.Chat().start()}
    yield {f"http://127.0.0.1:{port}": mock.url for port, mock in started.items()}
    for mock in started.values():
        mock.stop()


@pytest.fixture
def workspace(checkpoint, servers):
    """Gives what the placeholders stand for."""
    peft = pytest.importorskip("peft")
    shutil.copytree(checkpoint, "my-checkpoint")
    toys.save(toys.tiny(seed=1), "new-checkpoint")
    toys.save(toys.tiny(id2label={0: "ham", 1: "spam"}), "my-filter")
    toys.save(toys.tiny(id2label={0: "safe", 1: "injection"}), "my-guard")
    write_rows("prompts.csv", ["text", "label"], [("a dull plot", "injection"), ("fine", "safe")])
    multilabel_classes = {
        "problem_type": "multi_label_classification",
        "id2label": {0: "insult", 1: "threat"},
    }
    toys.save(toys.tiny(**multilabel_classes), "my-moderator")
    toys.save(
        toys.tiny(id2label=dict(enumerate(["clean", "insult", "threat"]))), "my-three-way-model"
    )
    write_rows("hard.csv", ["text"], [("a fine cast",)])
    write_rows("mine.csv", ["text", "label"], [("a fine cast", 1)])
    write_rows("shortcuts.csv", ["phrase", "label"], [("cast", 1)])
    write_rows("posts.csv", ["text", "label"], [("dull cast", "insult"), ("fine", "clean")])
    marks = re.search(r"```text\n(.*?)```", (ROOT / "docs/explaining.md").read_text("utf-8"), re.S)
    Path("rationales.csv").write_text(marks[1])
    write_rows("pairs.csv", ["original", "edited"], [("a fine film", "a fine movie")])
    base = transformers.AutoModelForSequenceClassification.from_pretrained("my-checkpoint")
    peft.get_peft_model(base, peft.LoraConfig(task_type="SEQ_CLS")).save_pretrained("my-adapter")
    for seed, (name, rows) in enumerate({"train": 24, "dev": 4, "test": 4, "reviews": 4}.items()):
        write_rows(f"{name}.csv", ["text", "label"], toys.reviews(rows, seed))
    write_rows("mail.csv", ["text", "label"], [("a fine prize", "spam"), ("lunch", "ham")])
    mail = [(text, ["ham", "spam"][y in (1, "positive")]) for text, y in toys.reviews(60, 5)]
    write_rows("mail-train.csv", ["text", "label"], mail[:24])
    write_rows("mail-dev.csv", ["text", "label"], mail[24:])
    write_rows("comments.csv", ["text", "insult", "threat"], [("dull cast", 1, 0), ("fine", 0, 0)])
    prompt = re.search(r"```text\n(.*?)```", (ROOT / "docs/models.md").read_text("utf-8"), re.S)
    Path("prompt.txt").write_text(prompt[1])
    frames = (ROOT / "robustkit/data/samples/negations.jsonl").read_text("utf-8")
    Path("my-relation.jsonl").write_text(frames)
    Path("data_story.json").write_text(json.dumps(list(map(json.loads, frames.splitlines()))))
    Path("sfu.xml").write_text(SFU)
    with tarfile.open("sfu.tar.gz", "w:gz") as archive:
        archive.add("sfu.xml")
    robustkit.attack("my-checkpoint", "train.csv", threat="typo", out="run", progress=False)
    others = {"OTHER": "new-checkpoint", "HARDENED": "new-checkpoint"}
    return {"MODEL": "my-checkpoint", "DATA": "reviews.csv", "RUN": "run", **others, **servers}


@pytest.mark.slow
@pytest.mark.checkpoint
@pytest.mark.parametrize("page", [p for p in PAGES if commands(p)], ids=lambda page: page.stem)
def test_the_commands_of_a_page(page, workspace, cli):
    # Four rows can neither clearly fall nor prove a shortcut.
    if any({"--baseline", "shortcuts"} & set(words) for words in commands(page)):
        write_rows("test.csv", ["text", "label"], toys.reviews(24, 2))
        write_rows("reviews.csv", ["text", "label"], toys.reviews(200, 3))
    for program, *given in commands(page):
        words = [workspace.get(word, word) for word in given]
        if "paraphrase" in words:  # the default model is too large for a test
            words += ["--set=paraphrase.model=HuggingFaceTB/SmolLM2-135M-Instruct"]
        if "trigger" in words:  # it needs rows to be fitted on
            words = ["train.csv" if word == "reviews.csv" else word for word in words]
        if program == "accelerate":
            assert words[:6] == ["launch", "--multi_gpu", "--num_processes", "2", "-m", "robustkit"]
            assert launch(*words[6:]).returncode == 0
        elif not any(word.startswith("textattack:") for word in words):  # test_bridge.py has it
            gated = {"--fail-under", "--max-fpr", "--cases"} & set(words)
            assert cli(*words, exits=(0, 1) if gated else 0).stdout


@pytest.mark.parametrize(
    "page",
    [*PAGES, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *ROOT.glob("[adp]*s/README.md")],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_the_links_of_a_page(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
