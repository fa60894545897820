"""The threats, which are fixed sets of allowed texts. `--set` changes a function's parameters."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random
from weakref import WeakKeyDictionary

from robustkit.attacks.constraints import (
    Cap,
    Constraint,
    KeepPayload,
    KeepStopWords,
    judges_whole_texts,
)
from robustkit.attacks.engine.recipe import Recipe, check_parts
from robustkit.attacks.parts import Resources
from robustkit.attacks.scheduler import Steps
from robustkit.attacks.spaces.base import Candidates, Space, ThreatUnion, UnionMember
from robustkit.attacks.spaces.kinds import (
    GENERATED,
    KIND_PLUGINS,
    Evasions,
    EveryForm,
    OneInvisible,
)
from robustkit.attacks.spaces.synonyms import SenseFilteredSynonyms, SynonymTable, WordNet
from robustkit.attacks.spaces.typos import Misspellings
from robustkit.core.errors import InputError
from robustkit.core.hashing import seeded
from robustkit.core.registry import Registry
from robustkit.text import Text

_EVASIONS = (
    *("homoglyph", "zero-width", "look-alike", "accent", "case", "leetspeak", "stretch", "edge"),
    *("separator", "split", "font"),
)
_CONTENT_WORDS = (KeepStopWords(), KeepPayload())


class _Frozen(Space):
    """A space whose candidates do not depend on the seed, and are shared by a row's attacks."""

    IDENTITY = "{_space}"

    def __init__(self, space: Space) -> None:
        self._space, self.swaps, self.disguises = space, space.swaps, space.disguises
        members = space.members()
        self._members = list(map(_Frozen, members)) if len(members) > 1 else None
        self._known: WeakKeyDictionary[Text, dict[tuple[int, ...], Candidates]] = (
            WeakKeyDictionary()
        )

    def prepare(self, resources: Resources) -> None:
        self._space.prepare(resources)

    def costly(self, text: Text, positions: Sequence[int]) -> Sequence[int]:
        return self._space.costly(text, positions)

    def members(self) -> Sequence[Space]:
        return self._members or (self,)

    def propose(self, text: Text, positions: Sequence[int], rng: Random) -> Steps[Candidates]:
        known, key = self._known.setdefault(text, {}), tuple(positions)
        if key not in known:
            known[key] = yield from self._space.propose(text, positions, seeded(text.fields))
        return known[key]


@dataclass(frozen=True)
class Threat:
    """A threat model: the fixed set of edited texts that an attacker may choose from.

    The candidates depend on the original text alone, so any two searches can be compared on it.
    """

    name: str
    """What records, reports and `--threat` call it."""
    space: Space
    """Where candidate edits come from."""
    constraints: Sequence[Constraint] = ()
    """What an edited text must satisfy to count."""
    cap: Cap = Cap(0.2)  # noqa: RUF009
    """How many words may change. The default is a fifth."""

    def __post_init__(self) -> None:
        check_parts(self.name, self.space, self.constraints, self.cap)

    def impose(self, recipes: Sequence[Recipe]) -> list[Recipe]:
        """The recipes' searches, on this threat in place of their own spaces and limits."""
        space = _Frozen(self.space)
        members = len(space.members())
        return [
            replace(
                recipe,
                space=space,
                search=recipe.search.on_threat(recipe.name),
                constraints=self.constraints,
                cap=self.cap,
                budget=recipe.budget
                and recipe.budget * (members if recipe.search.by_member else 1),
            )
            for recipe in recipes
        ]


THREATS: Registry[Callable[..., Threat]] = Registry(
    "threat",
    "robustkit.threats",
    {
        "synonym": f"{__name__}:synonym",
        "wordnet": f"{__name__}:wordnet",
        "typo": f"{__name__}:typo",
        "unicode": f"{__name__}:unicode",
        "evasion": f"{__name__}:evasion",
    },
    makes=(Threat,),
)


def threat_named(name: str) -> Callable[..., Threat]:
    """The function that builds a threat. A kind of edit with a generator is a threat by itself."""
    if name not in THREATS and (name in GENERATED or name in KIND_PLUGINS):
        return lambda: Threat(name, EveryForm([name]), [KeepPayload()])
    return THREATS[name]


def union(threats: Sequence[Threat]) -> Threat:
    """Each word may take an edit from any of the threats, under the cap that they share."""
    if len(threats) == 1:
        return threats[0]
    name = ",".join(threat.name for threat in threats)
    if len({threat.cap for threat in threats}) > 1:
        raise InputError(f"The threats {name} have different caps. Give one with --max-edit-rate.")
    for threat in threats:
        if any(map(judges_whole_texts, threat.constraints)):
            raise InputError(
                f"A constraint of the threat {threat.name} judges whole texts, so the threat "
                "cannot be joined with another. Give it a run of its own."
            )
    members = [UnionMember(threat.space, threat.constraints) for threat in threats]
    return Threat(name, ThreatUnion(members), cap=threats[0].cap)


def synonym(evidence: float = 0.0, masked_lm: str | None = None) -> Threat:
    """Synonyms that fit the word's sense and its sentence."""
    return Threat("synonym", SenseFilteredSynonyms(evidence, masked_lm), _CONTENT_WORDS)


def wordnet() -> Threat:
    """Every WordNet synonym, as in the papers. About half of its flips change the meaning."""
    return Threat("wordnet", WordNet(), _CONTENT_WORDS)


def typo() -> Threat:
    """One typo inside a word, which does not make another word."""
    return Threat("typo", Misspellings(), _CONTENT_WORDS)


def unicode() -> Threat:
    """One homoglyph or invisible character in a word."""
    return Threat("unicode", OneInvisible(["homoglyph", "zero-width"]), [KeepPayload()])


def evasion() -> Threat:
    """A deliberate disguise of a word that a person still reads, such as fr33 or freeee."""
    return Threat("evasion", Evasions(_EVASIONS), [KeepPayload()])


def listed(name: str, synonyms: Mapping[str, Sequence[str]]) -> Threat:
    """A threat from the user's own table of synonyms."""
    return Threat(name, SynonymTable(synonyms, name), [KeepPayload(numbers=False)])
