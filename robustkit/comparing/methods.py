"""From the options of `compare` to those of each attack, probe and training."""

from collections.abc import Callable
from typing import Any, NamedTuple

from robustkit.attacks.running.composition import compose
from robustkit.comparing.table import Column
from robustkit.core.errors import InputError
from robustkit.inputs import options as opt
from robustkit.probes.base import Probe, RowProbe
from robustkit.probes.heads.relation import Heads, Negation
from robustkit.probes.run import configure_probe
from robustkit.runs.attack.task import task_type
from robustkit.runs.settings import (
    CompareSettings,
    DataSettings,
    ModelSettings,
    ProbeSettings,
    Settings,
    ThreatSettings,
    VictimSettings,
    flag_of,
    split_names,
)

Options = dict[str, Any]

BEHIND = ("repair", "shield")
"""What a hardened model may be deployed behind, as in `adversarial+repair`."""
_OBJECTS = ("attack", "threat", "probe", "defense")
_FOR_DEFENSES = ("train_limit", "epochs", "unlabeled")
_STANDARD, _CONTROL = "standard", "none"


class Method(NamedTuple):
    """An attack or a probe. `options` lack the model's own and the seed."""

    column: Column
    options: Options
    probe: str | Probe[Any] | None = None
    reads_corpus: bool = False
    """Whether it reads the network alone, on sentences of its own."""


class Hardening(NamedTuple):
    """One value of `--defense`."""

    name: str
    options: Options
    behind: str | None


class Methods:
    """Checks every method as it is made, and gives each those values of `--set` that it knows."""

    def __init__(self, model: Any, options: Options) -> None:
        asked = {name: _listed(options.get(name)) for name in _OBJECTS}
        for name in ("attack", "probe"):
            asked[name] = [part for each in asked[name] for part in _split(each)]
        named = {name: list(dict.fromkeys(map(_name, each))) for name, each in asked.items()}
        self.settings = settings = opt.validate(CompareSettings, options | named)
        self.has_objects = any(
            not isinstance(part, str)
            for values in asked.values()
            for each in values
            for part in _listed(each)
        )
        """Whether a method was given as an object in Python."""
        self.versions: dict[str, str] = {}
        self._asked = {k: list({_name(v): v for v in each}.values()) for k, each in asked.items()}
        self._known: set[str] = set()
        self._check()
        self.attacks = self._attacks()
        self.probes = list(map(self._probe, self._asked["probe"]))
        self.hardenings = self._hardenings(model) if settings.train else []
        if unused := [key for key in settings.set if key not in self._known]:
            raise opt.UnknownParameterError(unused[0], sorted(self._known))
        if settings.corpus and not any(each.reads_corpus for each in self.probes):
            raise InputError("--corpus is for --probe negation or heads. Leave it out.")

    def shared(self, *kinds: type[Settings]) -> Options:
        """The given options that these classes declare."""
        names = {name for kind in kinds for name in kind.model_fields} - {"threat"}
        given = names & self.settings.model_fields_set
        return {name: getattr(self.settings, name) for name in sorted(given)}

    def _check(self) -> None:
        settings = self.settings
        task_type(settings).check(settings)
        if settings.shield:
            raise InputError("To compare a model behind its shield, give it as FOLDER+shield.")
        if bool(settings.train) != bool(settings.defense):
            raise InputError("--defense and --train FILE go together. Give both, or neither.")
        if unused := [n for n in _FOR_DEFENSES if getattr(settings, n) and not settings.train]:
            raise InputError(f"{flag_of(unused[0])} is for --defense. Leave it out.")
        if settings.fpr is not None and (settings.threshold or not task_type(settings).costs):
            raise InputError("--fpr sets a detector's threshold. Give --positive, not --threshold.")

    def _with_parameters(self, check: Callable[[Options], object], options: Options) -> Options:
        """Add the values of `--set` that `check` takes. It raises for any other fault."""
        own = dict(self.settings.set)
        try:
            check(options | {"set": {"": None}})
        except opt.UnknownParameterError as error:
            self._known.update(error.known)
            own = {key: value for key, value in own.items() if key in error.known}
        check(options := options | {"set": own})
        return options

    def _attacks(self) -> list[Method]:
        settings, threats = self.settings, self._asked["threat"]
        is_narrowed = threats or settings.synonyms
        usual = [] if is_narrowed else [*task_type(settings).own_attacks, _STANDARD]
        attacks = self._asked["attack"] or usual
        if is_narrowed and _STANDARD not in attacks:
            attacks = [_STANDARD, *attacks]
        shared = self.shared(ThreatSettings, DataSettings, VictimSettings)
        shared |= {"budget": settings.budget, "no_judge": settings.no_judge}
        found = []
        for attack in attacks:
            # A threat would replace the edits that make a named attack what it is.
            own: list[Options] = [{"threat": each} for each in threats] or [{}]
            for threat in own if attack == _STANDARD else [{"synonyms": None}]:
                options = self._with_parameters(compose, shared | threat | {"attack": attack})
                made = compose(options)
                self.versions |= made.plugins
                self.has_objects |= bool(made.custom)
                name = made.threat.name if made.threat else None
                found.append(Method(Column("attack", made.settings.attack[0], name), options))
        return list({each.column: each for each in found}.values())

    def _probe(self, given: str | Probe[Any]) -> Method:
        def check(options: Options) -> Probe[Any]:
            return configure_probe(given, opt.validate(ProbeSettings, options))[0]

        settings, probe = self.settings, check({})
        if isinstance(probe, Heads):
            if not (settings.corpus or isinstance(probe, Negation)):
                raise InputError(f"The probe {probe.name} needs --corpus FILE.")
            options = self.shared(ModelSettings)
        elif isinstance(probe, RowProbe) and probe.compared_measures != frozenset():
            limit = min(settings.probe_limit, settings.limit or settings.probe_limit)
            options = self.shared(DataSettings, VictimSettings) | {"limit": limit}
        else:
            raise InputError(
                f"The probe {probe.name} has no figure to compare models by. Run it on each one "
                "with `robustkit probe`."
            )
        options = self._with_parameters(check, options)
        return Method(Column("probe", probe.name), options, given, isinstance(probe, Heads))

    def _hardenings(self, model: Any) -> list[Hardening]:
        from robustkit.defenses.hardening.plan import plan_harden

        settings, found = self.settings, []
        shared = self.shared(ThreatSettings, DataSettings, ModelSettings)
        shared |= {"limit": settings.train_limit, "epochs": settings.epochs}
        shared |= {"positive": settings.positive, "threshold": settings.threshold}
        shared |= {"windows": settings.windows, "threat": _flat(self._asked["threat"]) or None}
        shared = {name: value for name, value in shared.items() if value is not None}
        for given in [_CONTROL, *(each for each in self._asked["defense"] if each != _CONTROL)]:
            defense, behind = split_behind(given)
            options = shared | {"defense": defense}
            options = self._with_parameters(lambda own: plan_harden(model, own), options)
            # The control too keeps its last epoch, so that the defense is all that differs.
            options["set"] = {"train.select": "last"} | options["set"]
            plan = plan_harden(model, options)
            self.versions |= plan.plugins
            if settings.unlabeled and plan.stack.reads_unlabeled:
                options["unlabeled"] = settings.unlabeled
            found.append(Hardening(_name(given), options, behind))
        if settings.unlabeled and not any("unlabeled" in each.options for each in found):
            raise InputError("--unlabeled is for self-training, moco and in-batch. Leave it out.")
        return found


def split_behind(given: Any) -> tuple[Any, str | None]:
    """A model or a defense without its ending `+repair` or `+shield`, and that word."""
    if isinstance(given, str):
        rest, plus, ending = given.rpartition("+")
        if plus and rest and ending in BEHIND:
            return rest, ending
    return given, None


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [] if given is None else [given]


def _split(given: Any) -> list[Any]:
    return split_names(given.lower()) if isinstance(given, str) else [given]


def _flat(values: list[Any]) -> list[Any]:
    return [part for each in values for part in _listed(each)]


def _name(given: Any) -> str:
    return ",".join(str(getattr(part, "name", part)) for part in _listed(given))
