"""The lines of Python that deploy what `harden` has saved."""

from pathlib import Path

from robustkit.reports.blocks import Command
from robustkit.runs.harden import HardenRun
from robustkit.text.names import match_label

REPAIR_FILE = "repair.py"

_TERMS = "The repair's English word lists are under CC BY-SA 4.0."
# Another model's repair may already be on the path, or imported.
_FIND_THIS_REPAIR = "import sys; sys.path.insert(0, folder); sys.modules.pop('repair', None)"


def deployment(run: HardenRun, folder: Path) -> Command | None:
    """Return None if the folder has no repair, or no classifier to put behind it."""
    if REPAIR_FILE not in run.files or not run.model.classes or run.missing_files(folder):
        return None
    first = f"folder = {str(folder)!a}"
    if run.loader == "robustkit":
        return Command(
            f"{_TERMS} Deploy it in Python:", "\n".join([first, *_in_robustkit(run)]), "python"
        )
    lines = _in_transformers(run) if run.loader else _before_a_function(run)
    why = f"{_TERMS} Deploy it in Python, without robustkit"
    why += ". A text fires if any of its windows does:" if run.settings.windows else ":"
    return Command(why, "\n".join([first, _FIND_THIS_REPAIR, *lines]), "python")


def _in_transformers(run: HardenRun) -> list[str]:
    settings = run.settings
    names, given = "repair", "repair(text)"
    if settings.windows:
        names += ", token_reach, windows"
        given = "windows(repair(text), token_reach(classify.tokenizer))"
    elif len(run.data.text_columns) > 1:
        given = "{'text': repair(text), 'text_pair': repair(text_pair)}"
    if settings.max_length and not settings.windows:
        given += f", max_length={settings.max_length}"
    if settings.is_thresholded:
        given += ", top_k=None"
    return [
        f"from repair import {names}",
        "from transformers import pipeline",
        "classify = pipeline('text-classification', folder, truncation=True)",
        *_decision(run, f"classify({given})"),
    ]


def _decision(run: HardenRun, call: str) -> list[str]:
    """Spell out a windowed detector's rule, unless it has several thresholds or a sum."""
    settings, classes = run.settings, run.model.classes
    if not settings.windows or set(settings.threshold) - {""}:
        return [call]
    matches = (match_label(label, classes) for label in settings.positive)
    positive = [classes[index] for index in matches if index is not None]
    if threshold := settings.threshold.get("", 0.5 * run.model.multi_label):
        rule = (
            f"s['label'] in {positive!a} and s['score'] >= {threshold} for w in scores for s in w"
        )
    else:  # the pipeline puts the likeliest label first
        rule = f"window[0]['label'] in {positive!a} for window in scores"
    return [f"scores = {call}", f"any({rule})"]


def _before_a_function(run: HardenRun) -> list[str]:
    positive = list(run.settings.positive)
    takes = "# your_model takes a list of texts, as the predict of a scikit-learn pipeline does."
    if not run.settings.windows:
        return ["from repair import repair", takes, "your_model([repair(text) for text in texts])"]
    return [
        "from repair import repair, windows, word_reach",
        takes,
        f"# It answers once for each window. Block the text if any answer is in {positive!a}.",
        f"your_model(windows(repair(text), word_reach({run.settings.max_length or ''})))",
    ]


def _in_robustkit(run: HardenRun) -> list[str]:
    wanted = {"max_length", "positive", "threshold", "windows"}
    options = run.settings.model_dump(include=wanted, exclude_defaults=True)
    given = "".join(f", {name}={value!a}" for name, value in options.items())
    text = "(text, text_pair)" if len(run.data.text_columns) > 1 else "(text,)"
    return [
        "from robustkit.models import load_model",
        f"repair = folder + '/{REPAIR_FILE}:repair'",
        f"model = load_model(folder, preprocess=repair{given})",
        f"model.predict([{text}])",
    ]
