"""Weights for the guided MLP: for each of the lab's texts, [token], summing to 1."""

import numpy as np
import torch
from torch import Tensor

from robustkit.core.hashing import seeded
from robustkit.core.progress import batches
from robustkit.probes.attribution.methods import explain
from robustkit.probes.distances import shares
from robustkit.probes.inputs import Subject
from robustkit.probes.retraining.model_cache import Lab, Reading
from robustkit.probes.runner import passes
from robustkit.text import Fields

Guide = dict[Fields, Tensor]


def attention_of(readings: dict[Fields, Reading]) -> Guide:
    return {text: each.weights for text, each in readings.items()}


def shuffled(lab: Lab) -> Guide:
    """The base's weights, each on another of its text's tokens."""
    tokenizer, guide = lab.base.model.tokenizer, {}
    for text, spans in zip(lab.texts, tokenizer.token_spans(lab.texts), strict=True):
        real = [token for token, span in enumerate(spans) if span]
        weights = guide[text] = lab.base_readings[text].weights.clone()
        weights[real] = weights[seeded(lab.seed, text).sample(real, len(real))]
    return guide


def explained(lab: Lab, method: str) -> Guide:
    """The sizes of one method's scores, for the user's own model."""
    subject = Subject(lab.frozen or lab.base.model, lab.texts)
    tokenizer, guide = lab.base.model.tokenizer, {}
    for group in batches(list(passes(subject, lab.texts)), 1, f"Reading the model's {method}"):
        texts = [lab.texts[row] for row in group[0]]
        found = explain(subject, subject.cases(texts), [method])
        for text, each, spans in zip(texts, found, tokenizer.token_spans(texts), strict=True):
            grid = each.case.grid(spans)
            on_tokens = grid @ (abs(each.scores[method]) / np.maximum(grid.sum(axis=0), 1))
            guide[text] = torch.from_numpy(shares(on_tokens)).float()
    return guide
