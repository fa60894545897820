"""Adapting transformers pipelines, with every setting that changes their predictions.

For a stock (unmodified) pipeline, robustkit runs the network directly, which allows gradients and
the fast path. It keeps the pipeline's own call to check the results. Any other pipeline is called
as a black box.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from robustkit.core.errors import InputError
from robustkit.models.base import Model, name_classes
from robustkit.models.function import FunctionModel
from robustkit.models.hf.transformer import TransformerModel
from robustkit.models.hf.zero_shot import ZeroShot
from robustkit.models.logits import Array, logit, safe_log
from robustkit.models.options import LABEL, LoadOptions
from robustkit.models.torch_utils import mode
from robustkit.text.words import Fields

_TOKENIZING = (
    "add_special_tokens",
    "max_length",
    "return_token_type_ids",
    "split_special_tokens",
    "truncation",
)
_PADDING = ("padding", "padding_side", "pad_to_multiple_of")
_STEPS = ("preprocess", "forward", "_forward", "postprocess")


def is_stock(pipeline: Any) -> bool:
    """Whether the pipeline has no user code, and no option that robustkit cannot reproduce."""
    known = (*_TOKENIZING, *_PADDING, "candidate_labels", "hypothesis_template")
    return (
        type(pipeline).__module__.startswith("transformers.")
        and vars(pipeline).keys().isdisjoint(_STEPS)
        and set(pipeline._preprocess_params) <= set(known)
    )


def is_zero_shot(pipeline: Any) -> bool:
    return any(kind.__name__ == "ZeroShotClassificationPipeline" for kind in type(pipeline).__mro__)


def network_options(pipeline: Any) -> dict[str, Any]:
    """Return the `TransformerModel` options that reproduce a stock pipeline's settings."""
    if is_zero_shot(pipeline):
        return {"tokenizing": {"truncation": "only_first"}, "activation": "softmax"}
    given = pipeline._preprocess_params
    function = getattr(pipeline._postprocess_params.get("function_to_apply"), "value", None)
    tokenizing = {key: given[key] for key in _TOKENIZING if key in given}
    return {"tokenizing": tokenizing, "activation": function}


def pads_a_lone_text(pipeline: Any) -> bool:
    given = pipeline._preprocess_params
    return given.get("padding") == "max_length" or bool(given.get("pad_to_multiple_of"))


def attach(pipeline: Any, model: TransformerModel) -> None:
    """Make the model's `own_answer` call the pipeline."""
    names = pipeline.model.config.id2label
    # Pass our truncation to the pipeline if `--max-length` sets it, or if the pipeline would
    # otherwise raise on a long text.
    limit, given = model.tokenizer.max_length, pipeline._preprocess_params
    own_limit = given.get("max_length") or (
        pipeline.tokenizer.model_max_length if given.get("truncation") else None
    )
    cut = {"truncation": model.tokenizer.truncation, "max_length": limit}
    options = {"top_k": None, "function_to_apply": "none"} | (cut if limit != own_limit else {})

    def own_answer(text: Fields) -> Array:
        with mode(pipeline.model):
            scores = {each["label"]: each["score"] for each in pipeline(_input(text), **options)}
        logits = [scores[names[index]] for index in range(len(names))]
        return np.array(logits if len(logits) > 1 else [0.0, *logits])

    if len(set(names.values())) == len(names):  # duplicate names would make its output ambiguous
        model.pipeline = own_answer


def zero_shot(pipeline: Any, nli: Model, options: LoadOptions) -> Model:
    """Adapt a zero-shot pipeline. `--prompt` replaces its hypothesis template."""
    topics, names = _topics(pipeline, options.labels)
    own = pipeline._preprocess_params.get("hypothesis_template", "This example is {}.")
    template = options.prompt or own.format(LABEL)
    multi_label = bool(pipeline._postprocess_params.get("multi_label")) or len(topics) == 1
    model = ZeroShot(nli, topics, template, multi_label)
    model.classes, model.multilabel_classes = names, names if multi_label else ()
    hypothesis = template.replace("{", "{{").replace("}", "}}").replace("{{label}}", "{}")

    def own_answer(text: Fields) -> Array:
        with mode(pipeline.model):
            found = pipeline(text[0], topics, hypothesis_template=hypothesis)
        scores = np.array([found["scores"][found["labels"].index(topic)] for topic in topics])
        return np.asarray(logit(scores) if multi_label else safe_log(scores))

    model.pipeline = own_answer if options.max_length is None else None
    return model


def as_black_box(pipeline: Any, name: str, labels: Sequence[str]) -> Model:
    """Adapt a pipeline as a function. It gives scores if it scores every class, or else labels."""
    topics, names = _topics(pipeline, labels) if is_zero_shot(pipeline) else ([], ())
    own = topics or [str(label) for label in pipeline.model.config.id2label.values()]

    def answer(text: Any) -> Any:
        found = pipeline(text, topics) if topics else pipeline(_input(text))
        if isinstance(found, dict) and "labels" in found:
            pairs = zip(found["labels"], found["scores"], strict=True)
            found = [{"label": label, "score": score} for label, score in pairs]
        while isinstance(found, list) and len(found) == 1:
            found = found[0]
        if isinstance(found, list) and len(found) == len(own):
            scores = {each["label"]: each["score"] for each in found}
            return [scores[label] for label in own]
        found = max(found, key=lambda each: each["score"]) if isinstance(found, list) else found
        label = found["label"] if isinstance(found, dict) else found
        return model.classes[own.index(label)] if label in own else label

    classes = names or (name_classes(own, labels, name) if len(labels) <= len(own) else labels)
    model = FunctionModel(lambda texts: list(map(answer, texts)), name, classes)
    model.note = "The pipeline has code or options of its own, so it was called as it is."
    model.missing_ability_hint = f"{model.note} For more, give its (model, tokenizer) pair."
    return model


def _topics(pipeline: Any, labels: Sequence[str]) -> tuple[list[str], tuple[str, ...]]:
    """Return the topics that go into the hypotheses, and the names of the classes.

    `--labels` gives the topics. If the pipeline has other topics of its own, `--labels` renames
    them instead.
    """
    own = list(pipeline._preprocess_params.get("candidate_labels") or ())
    if not (own or labels):
        raise InputError("A zero-shot classifier needs its classes: --labels A,B.")
    if not own or sorted(own) == sorted(labels):
        return list(labels), tuple(labels)
    return own, name_classes(own, labels, "the pipeline")


def _input(text: Fields | str) -> Any:
    if isinstance(text, str) or len(text) == 1:
        return text if isinstance(text, str) else text[0]
    return {"text": text[0], "text_pair": text[1]}
