"""The lines of Python that deploy what `harden` has saved."""

from pathlib import Path

from robustkit.reports.blocks import Command
from robustkit.runs.harden import HardenRun
from robustkit.runs.shield import ShieldFit
from robustkit.text.names import match_label

REPAIR_FILE = "repair.py"

_TERMS = "The repair's English word lists are under CC BY-SA 4.0."
# Another model's repair may already be on the path, or imported.
_FIND_THIS = "import sys; sys.path.insert(0, folder); sys.modules.pop({!r}, None)"
_SCORES = {
    "probability": "the probability of {}",
    "margin": "the share of {} in the softmax, or the sigmoid, of its decision_function",
    "label": "1 if the model answers {}, and else 0",
}


def deployment(run: HardenRun, folder: Path) -> Command | None:
    """Return None if the folder has no repair, or no classifier to put behind it."""
    if REPAIR_FILE not in run.files or not run.model.classes or run.missing_files(folder):
        return None
    first = f"folder = {str(folder)!a}"
    if run.loader == "robustkit":
        return Command(
            f"{_TERMS} Deploy it in Python:", "\n".join([first, *_in_robustkit(run)]), "python"
        )
    if run.shield and run.deploys_shield:
        lines = [first, _FIND_THIS.format("shield"), "from shield import Shield"]
        lines += [
            *_score(run, run.shield),
            "shield = Shield(score)",
            "shield.check([text])[0].fires",
        ]
        return Command(
            f"{_TERMS} Deploy it in Python, without robustkit:", "\n".join(lines), "python"
        )
    lines = _in_transformers(run) if run.loader else _before_a_function(run)
    why = f"{_TERMS} Deploy it in Python, without robustkit"
    why += ". A text fires if any of its windows does:" if run.settings.windows else ":"
    return Command(why, "\n".join([first, _FIND_THIS.format("repair"), *lines]), "python")


def _positive(run: HardenRun) -> list[int]:
    matches = (match_label(label, run.model.classes) for label in run.settings.positive)
    return sorted({index for index in matches if index is not None})


def _score(run: HardenRun, fit: ShieldFit) -> list[str]:
    """The lines that define the function which a shield calls."""
    places = _positive(run)
    names = [run.model.classes[index] for index in places]
    if run.loader:
        length = f", max_length={run.settings.max_length}" if run.settings.max_length else ""
        together = "max" if run.model.multi_label else "sum"
        return [
            "from transformers import pipeline",
            f"classify = pipeline('text-classification', folder, truncation=True{length})",
            f"add = lambda own: {together}(s['score'] for s in own if s['label'] in {names!a})",
            "score = lambda texts: map(add, classify(texts, top_k=None, batch_size=32))",
        ]
    if not run.is_refitted:
        wanted = _SCORES[fit.scored_by].format(" or ".join(map(ascii, names)))
        return [f"# score takes a list of texts, and gives for each {wanted}."]
    scores, lines = "model.predict_proba(texts)", []
    if fit.scored_by == "margin":
        margins = "model.decision_function(texts)"
        both = f"[[0, each] for each in {margins}]" if len(run.model.classes) == 2 else margins
        scores, lines = f"softmax({both}, axis=1)", ["from scipy.special import softmax"]
    return [
        *lines,
        "import joblib; model = joblib.load(folder + '/model.joblib')",
        f"score = lambda texts: {scores}[:, {places}].sum(axis=1)",
    ]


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
    positive = [classes[index] for index in _positive(run)]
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
    if run.counterexamples:
        takes = "import joblib; your_model = joblib.load(folder + '/model.joblib').predict"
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
    fix = ["preprocess=repair", f"repair = folder + '/{REPAIR_FILE}:repair'"]
    if run.deploys_shield:
        fix, wanted = ["shield=folder"], wanted - {"threshold"}
    options = run.settings.model_dump(include=wanted, exclude_defaults=True)
    given = "".join(f", {name}={value!a}" for name, value in options.items())
    text = "(text, text_pair)" if len(run.data.text_columns) > 1 else "(text,)"
    return [
        "from robustkit.models import load_model",
        *fix[1:],
        f"model = load_model(folder, {fix[0]}{given})",
        f"model.predict([{text}])",
    ]
