"""Each defense's losses and gradients, against answers that are derived independently."""

import copy
import math
from collections import Counter
from dataclasses import replace
from random import Random

import numpy as np
import pytest
import torch
import transformers

from robustkit.attacks import Threat
from robustkit.attacks.constraints import MaxAdded
from robustkit.attacks.parts import Resources
from robustkit.attacks.threats import synonym, union
from robustkit.defenses import Kit
from robustkit.defenses.adversarial import Adversarial, RandomEdits
from robustkit.defenses.augment import Augment
from robustkit.defenses.compose import HardeningTask, stack_defenses
from robustkit.defenses.contrastive import Encoded, MoCo, Momentum, info_nce, nt_xent
from robustkit.defenses.encoding import word_tokens
from robustkit.defenses.freelb import PGD, FreeLB, FreeLBPlusPlus
from robustkit.inputs.task import bind_task
from robustkit.models import load_model
from robustkit.models.torch_utils import seeded_torch
from robustkit.runs.settings import HardenSettings
from robustkit.text import Edit, Text, Variant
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


def kit_of(task, threat=SUFFIX, **settings):
    texts = [each.fields for each in task.splits.train]
    bound = bind_task(HardenSettings(**settings), task.model)
    return Kit(task.model, task.splits, texts, threat, Resources(task.model), bound)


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
    moco = MoCo(space=space, masked_lm=helpers["masked_lm"], attacked=1, noise=0)
    moco.prepare(kit_of(task_of(batch, architecture)))
    task, half = moco.task(), len(batch) // 2
    state, key = task.network, copy.deepcopy(task.network.key.state_dict())
    task.step(state.train(), batch[:half], torch.Tensor.backward)
    task.after_step()
    assert state.owners.tolist() == list(range(half))
    assert all(weight.grad is None for weight in state.key.parameters())
    assert state.query.head[1].weight.grad is not None
    torch.testing.assert_close(state.key.state_dict(), key)

    rest = task.originals(batch[half:])
    keys = task.encode(state.eval().key, rest).texts
    attacked = task.positives(rest, keys, [state.keys] * len(rest))
    counted = torch.ones(len(rest), half, dtype=torch.bool)
    before, after = (
        info_nce(task.encode(state.query, each).texts, keys, state.keys, counted, moco.temperature)
        for each in (rest, attacked)
    )
    assert (after - before).min() > -1e-3
    assert (after > before + 1e-3).float().mean() > 0.8


def test_a_search_gives_adversarial_the_worst_allowed_text_at_the_current_weights():
    swaps = {"warm": ["dull", "fine"], "cast": ["plot", "story"]}
    batch = [Example(("a warm film with a cast",), 1), Example(("the end",), 0)]
    allowed = ["a warm film with a cast", "a dull film with a cast", "a fine film with a cast"]
    allowed += ["a warm film with a plot", "a warm film with a story"]
    task, defense = task_of(batch, **NO_DROPOUT), Adversarial(weight=0.7, consistency=2, budget=8)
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


def trained_on(defense, task, batch):
    """The texts of the step's second pass."""
    seen, inputs = [], task.inputs
    task.inputs = lambda part: seen.append([each.fields[0] for each in part]) or inputs(part)
    with seeded_torch(0):
        defense.step(task, task.network, batch, torch.Tensor.backward)
    return seen[1]


def test_the_gradient_edits_as_many_words_as_the_cap_allows_where_it_expects_most_harm():
    text = "the film is warm and the cast is fine but the plot is slow and dull"
    words = text.split()
    swaps = {
        "film": ["story"],
        "warm": ["flat"],
        "cast": ["plot"],
        "fine": ["bad"],
        "dull": ["good"],
    }
    batch = [Example((" ".join(words),), 1)]
    task, defense = task_of(batch, **NO_DROPOUT), Adversarial()
    defense.prepare(kit_of(task, Threat("table", toys.Table(swaps))))

    (slopes,) = task.model.gradients([batch[0].fields], lambda x: -x.log_softmax(1)[:, 1])
    gains = {}
    for old, (new,) in swaps.items():
        before, after = task.model.word_embeddings([old, new])
        start = batch[0].fields[0].index(old)
        own = [at for at, s in enumerate(slopes.spans) if s and start <= s[1] < start + len(old)]
        slope, move = slopes.values[own].sum(dim=0).numpy(), after - before
        gains[old] = move @ slope + 0.1 * np.linalg.norm(move) * np.linalg.norm(slope)
    worst = sorted(gains, key=gains.get)[-3:]  # a fifth of 16 words
    expected = " ".join(swaps[word][0] if word in worst else word for word in words)
    assert trained_on(defense, task, batch) == [expected]


def test_past_the_repair_training_sees_only_its_mistakes_as_it_makes_them():
    batch = [Example(("a warm film",), 1)] * 6
    threat = Threat("table", toys.Table({"warm": ["wqrm", "wrm"], "film": ["fiml"]}))
    repairs = {"wqrm": "warm", "wrm": "worm", "fiml": "film"}
    task, defense = task_of(batch), Adversarial(past_repair=1)
    defense.prepare(replace(kit_of(task, threat), repair=repairs.get))
    assert set(trained_on(defense, task, batch)) == {"a worm film"}


def test_a_detectors_negatives_get_noise_and_not_the_attack():
    batch = [Example(("one two six ten for the end now",), label) for label in (1, 0)]
    task, defense = task_of(batch), Adversarial()
    defense.prepare(kit_of(task, positive=task.model.classes[1:]))
    edited = [text.split() for text in trained_on(defense, task, batch)]
    assert [sum(len(word) == 4 for word in words) for words in edited] == [1, 4]  # the cap; 40%


def test_a_unions_members_are_drawn_equally_and_the_constraints_hold():
    many = Threat("many", toys.Table({"film": [f"film{'x' * n}" for n in range(1, 50)]}))
    few = Threat("few", toys.Table({"film": ["movie"]}))
    sampler = kit_of(task_of(), union([many, few])).edit_sampler()
    drawn = Counter(edit.new for edit in sampler.draw(Text(("a film",)), 1000, Random(0))[1])
    assert drawn["movie"] == pytest.approx(500, abs=50)

    sampler = kit_of(task_of(), replace(SUFFIX, constraints=[MaxAdded(2)])).edit_sampler()
    (variant,) = sampler.noised([Text(("one two six ten",))], 1, Random(0))
    assert len(variant.edits) == 2


def test_noise_has_both_cross_entropies_and_the_divergence():
    batch = [Example(("a warm film",), 1)]
    task, defense = task_of(batch, **NO_DROPOUT), RandomEdits(weight=0.25, consistency=3)
    defense.prepare(kit_of(task, Threat("table", toys.Table({"warm": ["dull"]}))))
    clean, edited = task.model.probabilities([("a warm film",), ("a dull film",)])
    gap = (clean - edited) @ np.log(clean / edited) / 2
    expected = -0.75 * np.log(clean[1]) - 0.25 * np.log(edited[1]) + 3 * gap
    found = defense.step(task, task.network, batch, torch.Tensor.backward)
    assert found == pytest.approx(expected, abs=1e-4)


def test_a_typos_tokens_stand_in_the_place_of_the_original_word():
    text = Text(("a warm film",))
    variant = Variant(text).edit(Edit.of(text.words[1], "w rm", "typo"))
    (mask,) = word_tokens(task_of().model.inputs([variant.fields]), [variant])
    assert [row.nonzero().flatten().tolist() for row in mask] == [[1], [2, 3, 4], [5], [0, 6]]


def test_the_word_level_loss_by_hand():
    moco = MoCo(temperature=0.5, word_weight=2, alignment=3)
    moco.prepare(kit_of(task_of()))
    text = Text(("good film good",))
    variant = Variant(text).edit(Edit.of(text.words[0], "gopd", "typo"))
    keys = torch.tensor([[[[1.0, 0], [0, 1], [1, 0]]]])
    queries = torch.tensor([[[[0.6, 0.8], [0, 1], [1, 0]]]])
    found = moco.task().word_loss(Encoded(keys, queries), Encoded(keys, keys), [variant])
    # The other `good` is no negative.
    contrast = -math.log(math.exp(1.2) / (math.exp(1.2) + math.exp(1.6)))
    assert found.item() == pytest.approx(2 * contrast + 3 * 0.4 / 3)


@pytest.mark.parametrize(("had_head", "pooling"), [(False, "mean"), (True, "first")])
def test_the_pooling_suits_the_encoder(had_head, pooling):
    moco = MoCo()
    moco.prepare(replace(kit_of(task_of()), had_head=had_head))
    assert moco.model.projector.pooling == pooling


@pytest.mark.parametrize(
    ("moco", "others", "passes"),
    [({}, [], 2), ({"consistency": 0}, [], 1), ({}, [Adversarial()], 2), ({}, [PGD(steps=1)], 3)],
)
def test_fine_tuning_keeps_one_consistency_term_after_pretraining(moco, others, passes):
    plain, stack = task_of(), stack_defenses([MoCo(**moco), *others])
    for defense in stack.defenses:
        defense.prepare(kit_of(plain))
    losses = []
    HardeningTask(plain, stack, 0).step(
        plain.network, BATCH, lambda loss: losses.append(loss.backward())
    )
    assert len(losses) == passes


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
    from robustkit.attacks.scheduler import Scheduler

    resources = Resources(load_model(toys.tiny(kind=transformers.AutoModel)))
    text = Text((" ".join(toys.SENTENCES[:2]),))
    found = []
    for space in (synonym().space, synonym().space.widened()):
        space.prepare(resources)
        (offers,) = Scheduler(32).run([space.propose(text, range(len(text.words)), None)])
        found.append({edit for edits in offers.values() for edit in edits})
    assert set() < found[0] < found[1]
