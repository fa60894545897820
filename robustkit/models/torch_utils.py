"""Small things that every pass through a torch network needs."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from robustkit.core.errors import InputError, describe
from robustkit.core.hashing import fingerprint


@contextmanager
def mode(network: nn.Module, training: bool = False) -> Iterator[None]:
    """Switch dropout on or off for a block, then give each module its own mode back."""
    changed = [module for module in network.modules() if module.training != training]
    for module in changed:
        module.training = training
    try:
        yield
    finally:
        for module in changed:
            module.training = not training


@contextmanager
def eager(network: Any) -> Iterator[None]:
    """The fused attention kernels never form the weights."""
    config = network.base_model.config
    before, config._attn_implementation = config._attn_implementation, "eager"
    try:
        yield
    finally:
        config._attn_implementation = before


@contextmanager
def reading(network: nn.Module, table: nn.Module, vectors: Tensor) -> Iterator[None]:
    """For one pass without dropout, the network takes `vectors` for what `table` looks up."""
    unread = [vectors]

    def exchange(module: nn.Module, ids: object, own: Tensor) -> Tensor:
        # Some networks add to their embeddings in place, and some look others up later.
        return unread.pop().clone() if unread else own

    with mode(network), torch.enable_grad(), table.register_forward_hook(exchange):
        yield


@contextmanager
def reading_words(network: Any, vectors: Tensor) -> Iterator[None]:
    """As `reading`, at the word embeddings. An encoder's decoder reads them too, one late."""
    with (
        mode(network),
        torch.enable_grad(),
        _at_words(network, vectors, lambda own, new: new.clone()),
    ):
        yield


def shifted(network: Any, shift: Tensor) -> AbstractContextManager[None]:
    """For one pass, `shift` is added to the word embeddings."""
    return _at_words(network, shift, torch.add)


@contextmanager
def _at_words(
    network: Any, values: Tensor, combine: Callable[[Tensor, Tensor], Tensor]
) -> Iterator[None]:
    tables = [network.get_input_embeddings()]
    length = values.shape[1]

    def lined_up(own: Tensor) -> Tensor:
        """XLNet puts positions before texts, and Longformer pads to a whole window by itself."""
        if network.config.model_type == "xlnet":
            return combine(own, values.transpose(0, 1))
        if own.shape[1] > length:
            return torch.cat([combine(own[:, :length], values), own[:, length:]], dim=1)
        return combine(own, values)

    turns: list[Callable[[Tensor], Tensor]] = [lined_up]
    if network.config.is_encoder_decoder:
        body = getattr(network, "transformer", network.base_model)
        tables = [body.encoder.embed_tokens, body.decoder.embed_tokens]
        turns.append(
            lambda own: torch.cat([own[:, :1], combine(own[:, 1:], values[:, :-1])], dim=1)
        )
    with ExitStack() as stack:
        for table in dict.fromkeys(tables):
            hook = table.register_forward_hook(
                lambda _, ids, own: turns.pop(0)(own) if turns else own
            )
            stack.enter_context(hook)
        yield


def forked_torch() -> AbstractContextManager[None]:
    """After the block, torch's generators are as they were: the CPU's and the accelerator's."""
    found = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    if found is None:
        return torch.random.fork_rng(devices=[])
    devices = range(torch.get_device_module(found.type).device_count())
    return torch.random.fork_rng(devices, device_type=found.type)


@contextmanager
def seeded_torch(*parts: object) -> Iterator[None]:
    """torch's generators follow from `parts` for a block, and are then as they were."""
    with forked_torch():
        torch.manual_seed(int(fingerprint(*parts), 16))
        yield


def two_or_more(logits: Tensor) -> Tensor:
    """A head with one logit scores class 1 against a class 0 that stays at zero."""
    return nn.functional.pad(logits, (1, 0)) if logits.shape[-1] == 1 else logits


def find_device(name: str | None) -> torch.device:
    """The named device, if it is there; with no name, the accelerator if there is one."""
    if name is None or name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"Cannot use --device {name} ({describe(error):.150}). Try --device cpu."
        ) from None


def has_hooks(module: nn.Module) -> bool:
    """Those of transformers only collect outputs, and our own are at the word embeddings."""
    known = ("transformers.", __name__)
    hooks = (*module._forward_hooks.values(), *module._forward_pre_hooks.values())
    return any(not getattr(hook, "__module__", "").startswith(known) for hook in hooks)
