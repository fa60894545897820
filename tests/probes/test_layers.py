"""Replacing attention in a chosen layer, or in all."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from robustkit import InputError
from robustkit.models import load_model
from robustkit.probes.attention.counterfactual import Permutation
from robustkit.probes.inputs import Subject
from tests import toys
from tests.probes.test_attention import QUICK, TEXTS, numbers
from tests.toys import only

NAMES = ["permutation", "adversarial-attention"]


def intervention(architecture, text="the plot , is dull"):
    subject = Subject(load_model(toys.tiny(architecture)), [(text,)])
    return Permutation(layer="all").intervention(subject, subject.cases([(text,)]))


def reversed_words(found):
    order = torch.arange(found.movable.shape[1])
    order[found.movable[0]] = order[found.movable[0]].flip(0)
    return order


def test_in_an_encoder_every_position_and_head_gets_the_same_order():
    found = intervention("bert")
    order = reversed_words(found)
    order[found.movable[0]] = order[found.movable[0]].roll(1)
    assert found.own.shape[2:4] == (8, len(order))
    assert torch.equal(found.permuted(order[None, None]), found.own[..., order])


def test_a_decoder_never_reads_ahead():
    found = intervention("gpt2")
    moved = found.permuted(reversed_words(found)[None, None])
    for query in range(moved.shape[-1]):
        before = found.movable[0, : query + 1].nonzero()[:, 0]
        assert torch.equal(moved[..., query, before], found.own[..., query, before.flip(0)])
    scores = torch.randn(1, 1, 8, moved.shape[-1], generator=torch.Generator().manual_seed(0))
    for weights in (moved, found.weights_from(scores)):
        assert not weights.triu(1).any()
        np.testing.assert_allclose(weights.sum(dim=-1), 1, atol=1e-5)
    torch.testing.assert_close(found.weights_from(0 * scores), found.own)


@pytest.mark.parametrize("layer", [1, "all"])
@pytest.mark.parametrize("name", NAMES)
def test_a_row_is_the_same_alone_and_in_a_batch(name, layer, probe):
    model, own = load_model(toys.tiny()), QUICK[name] | {"layer": layer}
    result, alone = probe(name, model, TEXTS, own), only(probe(name, model, TEXTS[:1], own))
    first = next(result.rows())
    assert numbers(first.model_dump()) == pytest.approx(numbers(alone.model_dump()), abs=1e-4)
    assert first.peak != only(probe(name, model, TEXTS[:1], QUICK[name])).peak
    assert ("layer 1" if layer == 1 else "all of the model's") in result.summary.verdict


def test_the_adversary_moves_every_layer_and_keeps_the_output(probe):
    row = only(probe(NAMES[1], toys.tiny(), TEXTS[3:], {"layer": "all", "steps": 60}))
    assert row.jsd > 0.02
    assert row.change <= 0.05


def test_the_last_layer_by_number_is_the_last_layer(probe, bilstm):
    for model, layer in ((toys.tiny(), 2), (bilstm, 1), (bilstm, "all")):
        rows = (probe("permutation", model, TEXTS, own).rows() for own in ({"layer": layer}, {}))
        assert list(next(rows)) == list(next(rows))


def test_shared_layers_are_refused_before_any_work(probe):
    with pytest.raises(InputError, match="shared"):
        probe("permutation", toys.tiny("albert", embedding_size=16), TEXTS, {"layer": "all"})
    assert not Path("probe0").exists()


def test_a_run_from_before_the_parameter_is_the_same_run(probe, bilstm):
    rows = list(probe("permutation", bilstm, TEXTS, out="run").rows())
    header = json.loads(Path("run/run.json").read_text())
    del header["parameters"]["layer"]
    Path("run/run.json").write_text(json.dumps(header))
    assert list(probe("permutation", bilstm, TEXTS, out="run").rows()) == rows
