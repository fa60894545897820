"""Holding a hardened detector's false positive rate to that of the model that it replaces."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from robustkit.inputs.sources import open_model
from robustkit.models import Model
from robustkit.models.hf.transformer import TransformerModel
from robustkit.models.logits import Array
from robustkit.models.wrappers.preprocess import Cleaner, Preprocessed
from robustkit.models.wrappers.threshold import Thresholded, Windowed
from robustkit.repair.texts import Repair
from robustkit.runs.harden import Detection, HardenRun
from robustkit.runs.settings import ModelSettings
from robustkit.runs.shield import DetectorRates
from robustkit.runs.stats import wilson
from robustkit.training.checkpoint import save_checkpoint
from robustkit.training.session import TrainingSession
from robustkit.training.splits import Example
from robustkit.training.task import evaluate, logits_of

_CLEARANCE = 0.01  # in logits, far above the rounding of another batch or device
_STEPS = 10**6  # a suggested threshold has six decimals


def hold_false_positives(
    reference: Any, session: TrainingSession[HardenRun], dev: Sequence[Example], repair: Repair
) -> None:
    """Lower the saved head's bias until it fires on no more negative dev rows than `reference`,
    alone and behind its repair, and record what that costs in recall. The user's threshold then
    stays as it is. For a head without a bias, find the threshold that does the same."""
    run, folder, settings = session.run, session.folder.path, session.run.settings
    own = run.decision_settings()
    earlier = open_model(reference, own)
    saved = open_model(folder, ModelSettings(**own.model_dump()))
    assert isinstance(earlier, Thresholded)
    assert isinstance(saved, TransformerModel)
    alone = Thresholded(saved, settings.threshold, settings.positive)
    deployed = Windowed(alone, None) if settings.windows else alone
    forms = (alone, Preprocessed(deployed, Cleaner(repair, "repair")))
    texts = [each.fields for each in dev]
    is_positive = np.isin([each.label for each in dev], alone.positive)
    negatives = [each.fields for each in dev if each.label not in alone.positive]

    def rates(detector: Thresholded) -> DetectorRates:
        return _rates(detector.margins(logits_of(detector, texts)) >= 0, is_positive)

    def margins() -> Array:
        return np.stack([alone.margins(logits_of(form, negatives)) for form in forms])

    def scores(form: Model, rows: Sequence[tuple[str, ...]]) -> Array:
        return np.asarray(alone.scores(logits_of(form, rows))[:, alone.positive].max(axis=1))

    before, trained = rates(earlier), rates(alone)
    allowed = before.false_positive_rate.count if before.false_positive_rate else 0
    found = Detection(before=before, trained=trained, held=trained)
    if (bias := output_bias(saved)) is None:
        if (margins() >= 0).sum(axis=1).max() > allowed:
            highest = max(np.sort(scores(form, negatives))[-allowed - 1] for form in forms)
            found.threshold = min(math.ceil(highest * _STEPS) + 1, _STEPS - 1) / _STEPS
            found.held = _rates(scores(alone, texts) >= found.threshold, is_positive)
    elif shift := lower_positives(bias, alone.positive_outputs, margins, allowed):
        found.held, found.dev = rates(alone), evaluate(alone, dev)
        session.save_files(partial(save_checkpoint, saved))
        run.bias_shift += shift
    run.detection = found
    session.save_header()


def _rates(fires: NDArray[np.bool_], is_positive: NDArray[np.bool_]) -> DetectorRates:
    caught, blocked = fires[is_positive], fires[~is_positive]
    return DetectorRates(
        recall=wilson(int(caught.sum()), len(caught)),
        false_positive_rate=wilson(int(blocked.sum()), len(blocked)),
    )


def output_bias(model: TransformerModel) -> Tensor | None:
    """The bias of the head's last layer, if it has one."""
    layers = [each for each in model.network.modules() if isinstance(each, nn.Linear)]
    fits = layers and layers[-1].out_features == model.network.config.num_labels
    return layers[-1].bias if fits else None


def lower_positives(
    bias: Tensor, outputs: Sequence[int], margins: Callable[[], Array], allowed: int
) -> float:
    """Lower the positive outputs' bias until at most `allowed` negative texts fire, and return by
    how much. `margins` gives [form, text] how far a text is past firing in each deployed form."""
    total = 0.0
    # One step is enough, unless several positive classes compete under their own thresholds.
    while allowed < (found := margins()).shape[1]:
        if (excess := float(np.sort(found, axis=1)[:, -allowed - 1].max())) < 0:
            break
        with torch.no_grad():
            if len(bias) == 1:  # the one logit is that of the second class
                bias -= (excess + _CLEARANCE) * (1 if outputs[0] else -1)
            else:
                bias[list(outputs)] -= excess + _CLEARANCE
        total += excess + _CLEARANCE
    return total
