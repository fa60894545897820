"""Running a torch network: modes, embedding hooks, seeding, devices and cuDNN's settings."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from robustkit.core.errors import InputError, describe
from robustkit.core.hashing import fingerprint


@contextmanager
def setting(owner: object, name: str, value: object, restored: object = None) -> Iterator[None]:
    """Set an attribute for a block. Afterwards it is `restored`, or else what it was."""
    before = restored or getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextmanager
def mode(network: nn.Module, training: bool = False) -> Iterator[None]:
    """Switch dropout on or off for a block, then restore each module's own mode."""
    changed = [module for module in network.modules() if module.training != training]
    for module in changed:
        module.training = training
    try:
        yield
    finally:
        for module in changed:
            module.training = not training


def eager(network: Any) -> AbstractContextManager[None]:
    """Use eager attention for a block, because the fused kernels never compute the weights."""
    return setting(network.base_model.config, "_attn_implementation", "eager")


@contextmanager
def reading(network: nn.Module, table: nn.Module, vectors: Tensor) -> Iterator[None]:
    """For one pass without dropout, replace the output of the embedding `table` with `vectors`."""
    unread = [vectors]

    def exchange(module: nn.Module, ids: object, own: Tensor) -> Tensor:
        # Some networks add to their embeddings in place, and some use the table again later.
        return unread.pop().clone() if unread else own

    with mode(network), torch.enable_grad(), table.register_forward_hook(exchange):
        yield


@contextmanager
def reading_words(network: Any, vectors: Tensor) -> Iterator[None]:
    """For one pass without dropout, replace the network's word embeddings with `vectors`.

    In an encoder-decoder, the decoder gets them too, shifted by one position.
    """
    with (
        mode(network),
        torch.enable_grad(),
        _at_words(network, vectors, lambda own, new: new.clone()),
    ):
        yield


def shifted(network: Any, shift: Tensor) -> AbstractContextManager[None]:
    """For one pass, add `shift` to the word embeddings."""
    return _at_words(network, shift, torch.add)


@contextmanager
def _at_words(
    network: Any, values: Tensor, combine: Callable[[Tensor, Tensor], Tensor]
) -> Iterator[None]:
    tables = [network.get_input_embeddings()]
    length = values.shape[1]

    def lined_up(own: Tensor) -> Tensor:
        """Allow for XLNet's [token, text] layout, and for Longformer's own padding to a window."""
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
    """Restore torch's random generators after the block, on the CPU and on the accelerator."""
    found = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    if found is None:
        return torch.random.fork_rng(devices=[])
    devices = range(torch.get_device_module(found.type).device_count())
    return torch.random.fork_rng(devices, device_type=found.type)


@contextmanager
def seeded_torch(*parts: object) -> Iterator[None]:
    """Seed torch's random generators from `parts` for a block, then restore them."""
    with forked_torch():
        torch.manual_seed(int(fingerprint(*parts), 16))
        yield


def two_or_more(logits: Tensor) -> Tensor:
    """Turn a single logit into two: 0 for class 0, and the logit for class 1."""
    return nn.functional.pad(logits, (1, 0)) if logits.shape[-1] == 1 else logits


def find_device(name: str | None) -> torch.device:
    """Return the named device if it is usable. With no name, prefer an accelerator to the CPU."""
    if name is None or name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"Cannot use --device {name} ({describe(error):.150}). Try --device cpu."
        ) from None


def has_hooks(module: nn.Module) -> bool:
    """Whether a module has forward hooks that might change its output.

    The hooks of transformers only collect outputs, and robustkit's own act on the word embeddings,
    so neither counts.
    """
    known = ("transformers.", __name__)
    hooks = (*module._forward_hooks.values(), *module._forward_pre_hooks.values())
    return any(not getattr(hook, "__module__", "").startswith(known) for hook in hooks)


@contextmanager
def without_cudnn_attention() -> Iterator[None]:
    """cuDNN's attention, which half precision selects, takes longer to plan for each new shape of
    batch than the other kernels take to run."""
    cuda = torch.backends.cuda
    before = cuda.cudnn_sdp_enabled()
    cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        cuda.enable_cudnn_sdp(before)


@contextmanager
def exact_cudnn() -> Iterator[None]:
    """Make cuDNN compute in true float32, and give the same bits each time.

    By default it rounds to TF32, and sums a convolution's gradient in an order that varies.
    `cudnn.flags` is avoided because it would reset the caller's other flags, and because it raises
    once `fp32_precision` is set.
    """
    backends: Any = torch.backends
    cudnn = backends.cudnn
    with ExitStack() as stack:
        stack.enter_context(setting(cudnn, "deterministic", True))
        stack.enter_context(without_cudnn_attention())
        if not hasattr(cudnn, "fp32_precision"):  # before torch 2.9
            stack.enter_context(setting(cudnn, "allow_tf32", False))
        else:
            # An unset precision reads as the global one, and restoring that would leave it set.
            unset = "none" if cudnn.fp32_precision == backends.fp32_precision else None
            stack.enter_context(setting(cudnn, "fp32_precision", "ieee", unset))
            for operation in (cudnn.conv, cudnn.rnn):
                if operation.fp32_precision != "ieee":  # its own setting, as in torch 2.11
                    stack.enter_context(setting(operation, "fp32_precision", "ieee"))
        yield
