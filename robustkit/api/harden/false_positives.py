"""Holding a hardened detector's false positive rate to that of the model that it replaces."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from robustkit.api.inputs import open_model
from robustkit.models.hf.transformer import TransformerModel
from robustkit.models.logits import Array
from robustkit.models.wrappers.preprocess import Cleaner, Preprocessed
from robustkit.models.wrappers.threshold import Thresholded
from robustkit.models.wrappers.windows import Windowed
from robustkit.repair.texts import Repair
from robustkit.runs.harden import HardenRun
from robustkit.runs.settings import DecisionSettings, ModelSettings
from robustkit.training.checkpoint import save_checkpoint
from robustkit.training.detector import logits_of, lower_positives, output_bias
from robustkit.training.session import TrainingSession
from robustkit.training.splits import Example


def hold_false_positives(
    reference: Any, session: TrainingSession[HardenRun], dev: Sequence[Example], repair: Repair
) -> None:
    """Lower the saved head's bias until it fires on no more negative dev rows than `reference`,
    alone and behind its repair. The user's threshold then stays as it is."""
    run, folder, settings = session.run, session.folder.path, session.run.settings
    own = settings.model_dump(include=DecisionSettings.model_fields.keys() - {"windows"})
    if not run.model.multi_label:
        own["labels"] = run.model.classes
    earlier = open_model(reference, DecisionSettings(**own))
    saved = open_model(folder, ModelSettings(**own))
    assert isinstance(earlier, Thresholded)
    assert isinstance(saved, TransformerModel)
    alone = Thresholded(saved, settings.threshold, settings.positive)
    deployed = Windowed(alone, None) if settings.windows else alone
    forms = (alone, Preprocessed(deployed, Cleaner(repair, "repair")))
    negatives = [each.fields for each in dev if each.label not in alone.positive]
    allowed = int((earlier.margins(logits_of(earlier, negatives)) >= 0).sum())

    def margins() -> Array:
        return np.stack([alone.margins(logits_of(form, negatives)) for form in forms])

    if (bias := output_bias(saved)) is None:
        if (fired := int((margins() >= 0).sum(axis=1).max())) > allowed:
            run.notes.append(
                f"The detector now fires on {fired:,} of {len(negatives):,} negative dev rows, up "
                f"from {allowed:,}. Its head has no bias to lower, so raise its threshold."
            )
    elif shift := lower_positives(bias, alone.positive_outputs, margins, allowed):
        run.bias_shift += shift
        session.save_files(partial(save_checkpoint, saved))
