"""The fixed attention weights, called guides, under which `guided-mlp` trains its MLPs."""

import numpy as np
import torch
from torch import Tensor

from robustkit.core.hashing import seeded
from robustkit.core.progress import tracked_batches
from robustkit.probes.attribution.methods import MethodOptions, explain
from robustkit.probes.distances import shares
from robustkit.probes.inputs import Subject
from robustkit.probes.retraining.model_cache import ModelCache, ModelOutput
from robustkit.probes.runner import passes
from robustkit.text.words import Fields

Guide = dict[Fields, Tensor]
"""For each text of every split, weights [token] that sum to 1."""


def attention_of(outputs: dict[Fields, ModelOutput]) -> Guide:
    """Use a model's attention as the guide."""
    return {text: each.weights for text, each in outputs.items()}


def shuffled(cache: ModelCache) -> Guide:
    """Use the base model's attention as the guide, shuffled within each text."""
    tokenizer, guide = cache.base.model.tokenizer, {}
    for text, spans in zip(cache.texts, tokenizer.token_spans(cache.texts), strict=True):
        real = [token for token, span in enumerate(spans) if span]
        weights = guide[text] = cache.base_outputs[text].weights.clone()
        weights[real] = weights[seeded(cache.seed, text).sample(real, len(real))]
    return guide


def explained(cache: ModelCache, method: str) -> Guide:
    """Use one attribution method's absolute scores for the user's own model as the guide."""
    subject = Subject(cache.frozen or cache.base.model, cache.texts)
    tokenizer, guide = cache.base.model.tokenizer, {}
    for group in tracked_batches(
        list(passes(subject, cache.texts)), 1, f"Reading the model's {method}"
    ):
        texts = [cache.texts[row] for row in group[0]]
        found = explain(subject, subject.cases(texts), [method], MethodOptions())
        for text, each, spans in zip(texts, found, tokenizer.token_spans(texts), strict=True):
            grid = each.case.grid(spans)
            on_tokens = grid @ (abs(each.scores[method]) / np.maximum(grid.sum(axis=0), 1))
            guide[text] = torch.from_numpy(shares(on_tokens)).float()
    return guide
