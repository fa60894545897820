"""The public interface, a line for each thing that a program may rely on."""

import inspect
from pkgutil import resolve_name

import typer.main

from robustkit.cli import app
from robustkit.cli.catalog import catalog
from robustkit.runs import audit, certify, harden, probe, train
from robustkit.runs.attack.summary import ATTACK
from scripts.public_api import SECTIONS, is_importable, shown_name

RECORDS = {
    "AttackResult": ATTACK,
    "AuditResult": audit.AUDIT,
    "TrainResult": train.TRAIN,
    "HardenResult": harden.HARDEN,
    "CertifyResult": certify.CERTIFY,
}


def python():
    yield "robustkit.__version__"
    for path, members in (entry for section in SECTIONS.values() for entry in section.items()):
        module, _, name = path.rpartition(".")
        thing, shown = resolve_name(f"{module}:{name}"), shown_name(path)
        if is_importable(path):
            yield from described(shown, thing)
        annotated = {
            name for base in getattr(thing, "__mro__", ()) for name in inspect.get_annotations(base)
        }
        for member in members.split():
            if member in annotated or hasattr(thing, member):
                yield from described(f"{shown}.{member}", getattr(thing, member, None))


def described(path, thing):
    """The name, and for what users call or build, each argument with its place and default."""
    yield path
    is_built = path.rpartition(".")[2] in ("Cap", "Recipe", "Threat")
    if inspect.isfunction(thing) or inspect.ismethod(thing) or is_built:
        parameters = [p for p in inspect.signature(thing).parameters.values() if p.name != "self"]
        for place, each in enumerate(parameters):
            at = "keyword" if each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) else place
            default = "" if each.default is each.empty else f"={each.default!r}"
            yield f"{path}({each.name}{default}: {at})"


def record_fields():
    """What `docs/run-format.md` shows, as Python reaches it."""
    kinds = {
        name: (schema.run, schema.line, inspect.get_annotations(schema.summarize)["return"])
        for name, schema in RECORDS.items()
    }
    kinds["ProbeResult"] = (probe.ProbeRun, probe.ProbeRow, probe.ProbeSummary)
    for name, records in kinds.items():
        for part, record in zip(("run", "rows()", "summary"), records, strict=True):
            fields = [*record.model_fields, *record.model_computed_fields]
            yield from (f"robustkit.{name}.{part}.{field}" for field in fields)


def command_line():
    for name, command in typer.main.get_command(app).commands.items():
        yield f"robustkit {name}"
        for place, each in enumerate(command.params):
            is_option = each.opts[0].startswith("--")
            yield f"robustkit {name} {each.opts[0] if is_option else f'{each.metavar}: {place}'}"
    for kind, entries in catalog().items():
        yield f"entry points: robustkit.{kind}"
        for entry in (entry for entry in entries if not entry.plugin):
            yield f"{kind}: {entry.name}"
            yield from (f"{kind}: {entry.name}.{key}" for key in entry.parameters)


def interface():
    return sorted({*python(), *record_fields(), *command_line()})


if __name__ == "__main__":
    print(*interface(), sep="\n")
