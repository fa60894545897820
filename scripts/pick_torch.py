"""Print the requirement for the torch that suits this machine. The Makefile runs this first, in an
empty environment, so it needs only the standard library."""

import platform
import re
import subprocess
import sys
from importlib.util import find_spec

TESTED = "2.13.0"
LAST_ON_CUDA_12 = "2.10.0"
OLDEST = "2.6"
_CUDA_13_DRIVER, _CUDA_12_DRIVER = 580, 525


def nvidia_driver() -> int | None:
    """The major version of NVIDIA's driver, if one answers."""
    command = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    found = re.match(r"\s*(\d+)\.", done.stdout)
    return int(found[1]) if found else None


def requirement(system: str, machine: str, driver: int | None, has_torch: bool) -> str:
    if (system, machine) == ("Darwin", "x86_64"):
        if not has_torch:
            sys.exit(
                f"robustkit needs torch {OLDEST} or later, which has no wheel for Intel Macs. "
                "Install a build of your own into .venv, and run make again. On Apple silicon, "
                "remove .venv and name a native Python: make PYTHON=/path/to/python3"
            )
        return f"torch>={OLDEST}"
    if system != "Linux":  # pip takes the newest that has a wheel for this release of the system
        return f"torch>={OLDEST},<={TESTED}"
    if driver is None or driver >= _CUDA_13_DRIVER:
        return f"torch=={TESTED}"
    if driver >= _CUDA_12_DRIVER:
        _say(f"NVIDIA driver {driver} cannot run CUDA 13, so torch {LAST_ON_CUDA_12} is installed.")
        return f"torch=={LAST_ON_CUDA_12}"
    _say(f"NVIDIA driver {driver} is older than {_CUDA_12_DRIVER}, so torch will use the CPU.")
    return f"torch=={TESTED}"


def _say(message: str) -> None:
    print(message, file=sys.stderr)


if __name__ == "__main__":
    has_torch = find_spec("torch") is not None
    print(requirement(platform.system(), platform.machine(), nvidia_driver(), has_torch))
