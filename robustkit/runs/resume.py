"""Whether a run may go on in a folder that already holds one."""

from robustkit.runs.records import AttackRun
from robustkit.runs.settings import FREE_ON_RESUME


def identity(run: AttackRun) -> dict[str, object]:
    """All that decides a run's outcomes, by the name that a message gives it."""
    settings = run.settings.model_dump(mode="json", exclude=set(FREE_ON_RESUME))
    return {
        **{f"--{name.replace('_', '-')}": value for name, value in settings.items()},
        "the model": run.fingerprints.model or run.model.source or run.model.name,
        "the model's classes": run.model.classes,
        "the data": run.fingerprints.data,
        "the language": run.language,
        "the edit set": run.fingerprints.edit_set,
        "the recipe": run.recipes,
        "the judge": run.judge and run.judge.model_dump(),
    }


def differences(saved: AttackRun, wanted: AttackRun) -> list[str]:
    """What differs, in words. A changed option explains the fingerprints that follow from it."""
    before, now = identity(saved), identity(wanted)
    changed = [name for name in now if before[name] != now[name]]
    options = [
        f"{name} was {_shown(before[name])}, now {_shown(now[name])}"
        for name in changed
        if name.startswith("--")
    ]
    return options or [f"{name} changed" for name in changed]


def _shown(value: object) -> str:
    if value is None or value is False or value in ([], {}):
        return "not given"
    return ",".join(value) if isinstance(value, list) else str(value)
