"""Each defense's losses and gradients, against answers that are derived independently."""

import copy
import math

import numpy as np
import pytest
import torch
import transformers

from robustkit.attacks import Threat
from robustkit.attacks.resources import Resources
from robustkit.attacks.threats import synonym
from robustkit.defenses import Kit
from robustkit.defenses.adversarial import Adversarial
from robustkit.defenses.augment import Augment
from robustkit.defenses.freelb import PGD, FreeLB, FreeLBPlusPlus
from robustkit.defenses.in_batch import nt_xent
from robustkit.defenses.moco import MoCo, Momentum, info_nce
from robustkit.models import load_model
from robustkit.models.torch_utils import seeded_torch
from robustkit.text import Text
from robustkit.training import fast_training
from robustkit.training.splits import Example, Splits
from robustkit.training.task import TrainingTask
from tests import toys

BATCH = [Example((text,), row % 2) for row, text in enumerate(toys.SENTENCES[:5])]
NO_DROPOUT = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
SUFFIX = Threat("suffix", toys.Suffix())


def task_of(batch=BATCH, architecture="bert", **overrides):
    model = load_model(toys.tiny(architecture, **overrides))
    return TrainingTask(model, Splits(model.classes, list(batch), []))


def kit_of(task, threat=SUFFIX):
    texts = [each.fields for each in task.splits.train]
    return Kit(task.model, task.splits, texts, threat, Resources(task.model))


def gradients(task, step, batch=BATCH):
    task.network.zero_grad()
    with seeded_torch(0), task.model.training() as network:
        step(network, batch, torch.Tensor.backward)
    return torch.cat([weight.grad.flatten() for weight in network.parameters()])


def by(defense, task):
    return lambda *arguments: defense.step(task, *arguments)


def plain_loop(task, defense, accumulates):
    """Compute the gradient one text at a time, so that neither padding nor batching affects it."""
    network, passes = task.network, defense.steps + (not accumulates)
    total = 0
    for fields, label in BATCH:
        ids = task.model.inputs([fields])["input_ids"]
        shift = torch.zeros(1, ids.shape[1], 32)
        for number in range(passes):
            vectors = network.get_input_embeddings()(ids) + shift.requires_grad_()
            loss = -network(inputs_embeds=vectors).logits.log_softmax(1)[0, label]
            slope, *found = torch.autograd.grad(loss, [shift, *network.parameters()])
            share = 1 / passes if accumulates else number == passes - 1
            total += share * torch.cat([each.flatten() for each in found]) / len(BATCH)
            shift = shift.detach() + defense.rate * slope / slope.norm()
            if defense.radius and shift.norm() > defense.radius:
                shift *= defense.radius / shift.norm()
    return total


@pytest.mark.parametrize(
    ("defense", "accumulates"),
    [
        (FreeLB(steps=3, rate=0.2, start=0, radius=0.3), True),
        (FreeLBPlusPlus(steps=4, start=0), True),
        (PGD(steps=2, rate=0.2, start=0, radius=0.3), False),
    ],
)
def test_the_gradient_is_that_of_a_plain_loop_over_single_texts(defense, accumulates):
    task = task_of(**NO_DROPOUT)
    found = gradients(task, by(defense, task))
    torch.testing.assert_close(found, plain_loop(task, defense, accumulates), atol=2e-4, rtol=1e-3)
    assert not torch.allclose(found, gradients(task, task.step), atol=1e-2)


@pytest.mark.parametrize("defense", [FreeLB(steps=1, start=0), FreeLB(steps=3, rate=0, start=0)])
def test_without_a_shift_freelb_is_plain_training_under_one_dropout_mask(defense):
    task = task_of()
    expected = gradients(task, task.step)
    torch.testing.assert_close(gradients(task, by(defense, task)), expected)


def test_the_first_shift_has_one_size_for_any_length_and_spares_padding():
    mask = torch.tensor([[1] * 40, [1] * 10 + [0] * 30])[..., None]
    with seeded_torch(0):
        shift = FreeLB(start=0.6).first_shift(mask, 256)
    assert not shift[1, 10:].any()
    assert shift.flatten(1).norm(dim=1).tolist() == pytest.approx([0.6 / math.sqrt(3)] * 2, 0.03)


def test_info_nce_by_hand():
    queries, keys = torch.tensor([[1.0, 0], [0, 1]]), torch.tensor([[0.6, 0.8], [0, 1]])
    queue = torch.tensor([[0.0, 1], [-1, 0], [1, 0]])
    counted = torch.tensor([[True, True, False], [False, False, False]])
    first = -math.log(math.exp(1.2) / (math.exp(1.2) + math.exp(0) + math.exp(-2)))
    assert info_nce(queries, keys, queue, counted, 0.5).tolist() == pytest.approx([first, 0])


def test_in_batch_loss_by_hand():
    clean, attacked = torch.tensor([[1.0, 0], [0, 1]]), torch.tensor([[0.6, 0.8], [-1, 0]])
    rows = [(0.6, 0, -1), (0, 0, 0.8), (0.6, 0.8, -0.6), (0, -1, -0.6)]  # the positive first
    expected = [math.log(sum(math.exp(2 * s) for s in row)) - 2 * row[0] for row in rows]
    assert nt_xent(clean, attacked, 0.5).tolist() == pytest.approx(expected)


def test_the_key_encoder_trails_and_the_queue_drops_its_oldest():
    state = Momentum(torch.nn.Linear(1, 1, bias=False), size=3, width=1)
    state.key.weight.data.fill_(1)
    state.query.weight.data.fill_(3)
    state.follow(0.9)
    state.follow(0.9)
    assert state.key.weight.item() == pytest.approx(0.81 + 0.19 * 3)

    state.enqueue(torch.tensor([[1.0], [2.0]]), torch.tensor([7, 8]))
    counted = state.negatives(torch.tensor([7, 9]))
    assert counted.tolist() == [[False, False, True], [False, True, True]]
    state.enqueue(torch.tensor([[3.0], [4.0]]), torch.tensor([9, 7]))
    assert (state.keys.flatten().tolist(), state.owners.tolist()) == ([2, 3, 4], [8, 9, 7])


@pytest.mark.parametrize("architecture", ["bert", "distilbert", "roberta"])
def test_the_fast_training_pass_has_the_gradient_of_the_plain_one(architecture):
    network, tokenizer = toys.tiny(architecture)
    batch = tokenizer(toys.SENTENCES[:3], padding=True, return_tensors="pt")
    expected = torch.autograd.grad(network(**batch).logits.sum(), list(network.parameters()))
    with fast_training.fast_training(network):
        found = torch.autograd.grad(network(**batch).logits.sum(), list(network.parameters()))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_cheap_dropout_drops_its_share_and_attends_as_torch_does():
    torch.manual_seed(0)
    kept = fast_training.dropout(torch.ones(100_001), 0.1)
    assert (kept == 0).float().mean() == pytest.approx(0.1, abs=0.003)
    assert kept.mean() == pytest.approx(1, abs=0.004)
    given, mask = torch.randn(3, 2, 4, 5, 8), torch.tensor([True] * 4 + [False]).expand(5, 5)
    attend = torch.nn.functional.scaled_dot_product_attention
    with fast_training.fast_training(toys.tiny()[0]):
        found = attend(*given, attn_mask=mask, dropout_p=1e-9)
    torch.testing.assert_close(found, attend(*given, attn_mask=mask))


@pytest.mark.parametrize(("architecture", "space"), [("bert", "masked"), ("gpt2", "threat")])
def test_mocos_attack_raises_its_loss_and_only_the_query_learns(architecture, space, helpers):
    batch = [Example((text,), row) for row, text in enumerate(toys.SENTENCES)]
    moco = MoCo(space=space, masked_lm=helpers["masked_lm"])
    moco.prepare(kit_of(task_of(batch, architecture)))
    task, half = moco.task(), len(batch) // 2
    state, key = task.network, copy.deepcopy(task.network.key.state_dict())
    task.step(state.train(), batch[:half], torch.Tensor.backward)
    task.after_step()
    assert state.owners.tolist() == list(range(half))
    assert all(weight.grad is None for weight in state.key.parameters())
    assert state.query.head[1].weight.grad is not None
    torch.testing.assert_close(state.key.state_dict(), key)

    rest, texts = batch[half:], [each.fields for each in batch[half:]]
    keys = task.vectors(state.eval().key, texts)
    attacked = task.attacked(rest, keys, [state.keys] * len(rest))
    counted = torch.ones(len(rest), half, dtype=torch.bool)
    before, after = (
        info_nce(task.vectors(state, each), keys, state.keys, counted, moco.temperature)
        for each in (texts, attacked)
    )
    assert (after - before).min() > -1e-3
    assert (after > before + 1e-3).float().mean() > 0.8


def test_adversarial_learns_from_the_worst_allowed_text_at_the_current_weights():
    swaps = {"warm": ["dull", "fine"], "cast": ["plot", "story"]}
    batch = [Example(("a warm film with a cast",), 1), Example(("the end",), 0)]
    allowed = ["a warm film with a cast", "a dull film with a cast", "a fine film with a cast"]
    allowed += ["a warm film with a plot", "a warm film with a story"]
    task, defense = task_of(batch, **NO_DROPOUT), Adversarial(weight=0.7, consistency=2)
    defense.prepare(kit_of(task, Threat("table", toys.Table(swaps))))
    worst = set()
    for _ in range(2):
        p = task.model.probabilities([(text,) for text in [*allowed, "the end"]])
        clean, edited = p[0], p[p[:-1, 1].argmin()]
        worst.add(p[:-1, 1].argmin())
        gap = (clean @ np.log(clean / edited) + edited @ np.log(edited / clean)) / 2
        first = -0.3 * np.log(clean[1]) - 0.7 * np.log(edited[1]) + 2 * gap
        found = defense.step(task, task.network, batch, torch.Tensor.backward)
        assert found == pytest.approx((first - np.log(p[-1, 0])) / 2, abs=1e-4)
        task.network.classifier.weight.data *= -1
    assert len(worst) == 2


def test_augment_samples_allowed_texts_anew_for_each_epoch():
    batch = [*BATCH, Example(("...",), 1)]
    defense = Augment(copies=2)
    defense.prepare(kit_of(task_of(batch)))
    sampled = defense.more(0)
    assert sampled == defense.more(0) != defense.more(1)
    assert sampled[-2:] == [batch[-1]] * 2
    for (fields, label), original in zip(sampled[:-2:2], BATCH, strict=True):
        old, new = Text(original.fields).words, Text(fields).words
        changed = sum(a.text != b.text for a, b in zip(old, new, strict=True))
        assert (label, changed) == (original.label, max(len(old) // 5, 1))


@pytest.mark.checkpoint
def test_the_synonyms_for_training_include_those_of_the_threat():
    from robustkit.attacks.engine.scheduler import Scheduler

    resources = Resources(load_model(toys.tiny(kind=transformers.AutoModel)))
    text = Text((" ".join(toys.SENTENCES[:2]),))
    found = []
    for space in (synonym().space, synonym().space.widened()):
        space.prepare(resources)
        (offers,) = Scheduler(32).run([space.propose(text, range(len(text.words)), None)])
        found.append({edit for edits in offers.values() for edit in edits})
    assert set() < found[0] < found[1]
