"""The public interface, a line for each thing that a program may rely on."""

import importlib
import inspect
import pkgutil

import typer.main

import robustkit
from robustkit.api.catalog import catalog
from robustkit.cli import app


def python():
    packages = (m.name for m in pkgutil.iter_modules(robustkit.__path__, "robustkit.") if m.ispkg)
    for module in map(importlib.import_module, ["robustkit", *packages]):
        for name in getattr(module, "__all__", ()):
            yield from described(f"{module.__name__}.{name}", getattr(module, name))


def described(path, thing):
    yield path
    if inspect.isfunction(thing):
        for place, each in enumerate(inspect.signature(thing).parameters.values()):
            if each.name != "self":
                at = "keyword" if each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) else place
                default = "" if each.default is each.empty else f"={each.default!r}"
                yield f"{path}({each.name}{default}: {at})"
    elif inspect.isclass(thing) and thing.__module__.startswith("robustkit"):
        own = [base for base in thing.__mro__ if base.__module__.startswith("robustkit")]
        names = {name for base in own for name in (*vars(base), *inspect.get_annotations(base))}
        for name in sorted(n for n in names if not n.startswith(("_", "model_"))):
            member = inspect.getattr_static(thing, name, None)
            yield from described(f"{path}.{name}", member if inspect.isfunction(member) else None)


def command_line():
    for name, command in typer.main.get_command(app).commands.items():
        yield f"robustkit {name}"
        for place, each in enumerate(command.params):
            is_option = each.opts[0].startswith("--")
            yield f"robustkit {name} {each.opts[0] if is_option else f'{each.metavar}: {place}'}"
    for kind, entries in catalog().items():
        for entry in entries:
            yield f"{kind}: {entry.name}"
            yield from (f"{kind}: {entry.name}.{key}" for key in entry.parameters)


def interface():
    return sorted({*python(), *command_line()})


if __name__ == "__main__":
    print(*interface(), sep="\n")
