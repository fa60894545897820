"""Model adapters that plugins add. MODEL names one as `name:location`."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from robustkit.core.errors import InputError, describe, listing
from robustkit.core.registry import NAME, Registry

ADAPTERS: Registry[Callable[..., Any]] = Registry("model adapter", "robustkit.models", {})


def split_adapter(model: object) -> tuple[str, str] | None:
    """The adapter and the location of `name:location`, or None if no plugin has that name."""
    name, colon, location = model.partition(":") if isinstance(model, str) else ("", "", "")
    is_adapter = colon and NAME.fullmatch(name.lower()) and name.lower() in ADAPTERS
    return (name.lower(), location) if is_adapter else None


def refuse_unknown_adapter(model: str) -> None:
    """Refuse `name:location` where it is no path and no plugin has that name."""
    name, colon, _ = model.partition(":")
    is_drive = len(name) == 1
    if colon and NAME.fullmatch(name.lower()) and not is_drive and not Path(model).exists():
        installed = (
            f"Installed: {listing(ADAPTERS)}." if ADAPTERS.plugins() else "None is installed."
        )
        raise InputError(
            f"There is no folder {model}, and no plugin has a model adapter {name!r}. {installed}"
        )


def adapter_versions(model: object) -> dict[str, str]:
    """The version of the package whose adapter loads this MODEL, if one does."""
    return ADAPTERS.versions(parts[:1]) if (parts := split_adapter(model)) else {}


def load_with_adapter(name: str, location: str, **options: Any) -> Any:
    """What the adapter makes of the location. It gets those of the options that it declares."""
    load = ADAPTERS[name]
    declared = inspect.signature(load).parameters
    try:
        return load(location, **{key: value for key, value in options.items() if key in declared})
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(
            f"The model adapter {name!r} cannot load {location!r}. {describe(error):.300}"
        ) from error
