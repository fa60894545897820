"""How much larger a batch may be on an accelerator than on a CPU."""

import math

_MOST = 32
_UNKNOWN = 8  # for a device that does not report its memory
_CPU_BATCH_BYTES = 2**30  # twice what a backward pass of DistilBERT takes at a CPU's batch size


def batch_scale(device: str) -> int:
    """The factor on every batch size: 1 on a CPU, and elsewhere what the free memory holds.

    A larger network needs more for each token, so the memory that its weights take raises the
    unit. The factor is a power of two, so that small changes in free memory leave it alone.
    """
    if device == "cpu":
        return 1
    if (memory := _memory(device)) is None:
        return _UNKNOWN
    free, used = memory
    fits = max(free / max(_CPU_BATCH_BYTES, 2 * used), 1)
    return min(1 << int(math.log2(fits)), _MOST)


def _memory(device: str) -> tuple[int, int] | None:
    """The bytes that torch can still get on the device, and those that its tensors hold."""
    import torch

    if device.startswith("cuda"):
        used = torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - used, used
    if device.startswith("mps"):
        used = torch.mps.current_allocated_memory()
        return torch.mps.recommended_max_memory() - used, used
    return None
