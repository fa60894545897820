"""What training writes beside its record, each file whole or not at all."""

import shutil
from pathlib import Path

import torch
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from robustkit.core.errors import InputError, describe
from robustkit.core.files import PARTIAL, drafting, writing_to
from robustkit.models.hf.checkpoints import quiet
from robustkit.models.hf.transformer import TransformerModel
from robustkit.models.wrappers.smoothing.files import VARIANT, save_noise
from robustkit.models.wrappers.smoothing.noise import Noise

STATE = "resume.safetensors"
_DRAFT = "checkpoint" + PARTIAL


class TrainerState(BaseModel):
    """How far training has come."""

    epoch: int = 0
    step: int = 0
    loss: float = 0.0
    """Summed over this epoch's examples so far."""
    best: tuple[float, float] | None = None
    since_best: int = 0


def save_checkpoint(model: TransformerModel, folder: Path, noise: Noise | None = None) -> list[str]:
    """As `save_pretrained` does, and gives the files' names. Only the weights ever change, and
    `config.json` comes last, so the folder is a whole checkpoint or none."""
    draft = folder / _DRAFT
    tokenizer = model.tokenizer.raw
    if tokenizer.is_fast:  # or the last batch's padding would be saved as a rule
        tokenizer.backend_tokenizer.no_padding()
        tokenizer.backend_tokenizer.no_truncation()
    try:
        with writing_to(f"the checkpoint in {folder}"):
            draft.mkdir(exist_ok=True)
            save_noise(noise, model.network.config, draft)
        with quiet(), writing_to(folder / f"model{f'.{VARIANT}' if noise else ''}.safetensors"):
            model.network.save_pretrained(
                draft, max_shard_size="1000GB", variant=VARIANT if noise else None
            )
        with quiet(), writing_to(f"the tokenizer's files in {folder}"):
            tokenizer.save_pretrained(draft)
        names = sorted((path.name for path in draft.iterdir()), key="config.json".__eq__)
        for name in names:
            with writing_to(folder / name):
                shutil.copymode(draft / names[-1], draft / name)  # safetensors writes privately
                (draft / name).replace(folder / name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return sorted(names)


def save_state(
    folder: Path, network: nn.Module, optimizer: torch.optim.Optimizer, state: TrainerState
) -> None:
    moments = {
        f"optimizer/{index}/{name}": value
        for index, values in optimizer.state_dict()["state"].items()
        for name, value in values.items()
    }
    tensors = {k: v.detach().cpu().contiguous() for k, v in (_weights(network) | moments).items()}
    with drafting(folder / STATE) as draft:
        save_file(tensors, draft, {"place": state.model_dump_json()})


def restore_state(
    folder: Path, network: nn.Module, optimizer: torch.optim.Optimizer
) -> TrainerState:
    """Go back to the last save, if there is one."""
    if not (folder / STATE).exists():
        return TrainerState()
    moments: dict[int, dict[str, Tensor]] = {}
    try:
        with safe_open(folder / STATE, "pt") as saved, torch.no_grad():
            for name, tensor in _weights(network).items():
                tensor.copy_(saved.get_tensor(name))
            for key in saved.keys():  # noqa: SIM118
                if key.startswith("optimizer/"):
                    _, index, name = key.split("/")
                    moments.setdefault(int(index), {})[name] = saved.get_tensor(key).clone()
            state = TrainerState.model_validate_json(saved.metadata()["place"])
    except SafetensorError as error:
        raise InputError(
            f"{folder / STATE} is damaged ({describe(error)}). Add --fresh to train again."
        ) from None
    optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
    return state


def _weights(network: nn.Module) -> dict[str, Tensor]:
    return dict(network.named_parameters()) | dict(network.named_buffers())
