"""A recipe and its search, and one run of them on a row."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from random import Random
from typing import ClassVar, NamedTuple

from robustkit.attacks.constraints import NO_CAP, Cap, Constraint
from robustkit.attacks.engine.candidates import CandidatePool, Merging
from robustkit.attacks.engine.confirmation import FlipVerifier, Scored, best_of
from robustkit.attacks.engine.referee import MANY_EDITS, AttackInstance, Referee
from robustkit.attacks.goals import scale_free
from robustkit.attacks.parts import Part, Resources, identity
from robustkit.attacks.scheduler import Steps
from robustkit.attacks.spaces.base import Space
from robustkit.core.errors import InputError, RobustkitError
from robustkit.models.base import Ability
from robustkit.runs.attack.records import Attempt, Outcome
from robustkit.text import Variant


class Search(Part, ABC):
    """Decides which edited texts to try next. It asks the referee, and never grades itself."""

    own_edits: ClassVar[bool] = False
    """Whether it makes edits that are not among the referee's candidates."""
    only_adds: ClassVar[bool] = False
    """Whether its only edit is text before or after the original, against which a shield can
    prove a row."""
    by_member: ClassVar[bool] = False
    """Whether it asks the referee for the candidates of a union's members, one at a time. Its
    recipe's budget then holds for each member."""
    by_margin: ClassVar[bool] = False
    """Whether it follows the margin between classes in place of their log-odds."""
    needs_judge: ClassVar[bool] = False
    """Whether its edits are valid only where the judge accepts them."""
    minimal: ClassVar[bool] = False
    """Whether the referee checks at the end that the flip needs each of its edits."""
    merges: ClassVar[bool] = False
    """Whether the referee offers only one of a word's candidates that the model reads alike."""

    @property
    def needs(self) -> frozenset[Ability]:
        """The abilities that the model must offer. The default is scores."""
        return frozenset({Ability.SCORES})

    def on_threat(self, name: str) -> "Search":
        """The same search for a threat's candidates, without the recipe's space and constraints."""
        if self.own_edits:
            raise InputError(
                f"{name} makes its own edits, so it takes no --threat or --synonyms. Give it a run "
                "of its own."
            )
        return self

    @abstractmethod
    def run(self, referee: Referee) -> Steps[None]:
        """Search one row. This is a generator, which calls the referee with `yield from`.

        Args:
            referee: Offers the candidates and scores variants. It ends the search at a confirmed
                flip, or when the budget runs out.
        """


class SearchResult(NamedTuple):
    """`best` is the confirmed flip, or else the allowed variant that came nearest to one."""

    attempt: Attempt
    best: Scored


@dataclass(frozen=True)
class Recipe:
    """An attack. Its goal comes from the run, so every recipe can also be targeted."""

    name: str
    """What records, reports and `--attack` call it."""
    space: Space | None
    """Where candidate edits come from. With None, the search makes its own or needs a threat."""
    search: Search
    """Chooses the edits to try."""
    constraints: Sequence[Constraint] = ()
    """What an edited text must satisfy to count."""
    cap: Cap = NO_CAP
    """How many words may change. By default there is no limit."""
    budget: int | None = None
    """The queries that it may spend on a row, unless `--budget` says otherwise."""

    def __post_init__(self) -> None:
        check_parts(self.name, self.space, self.constraints, self.cap)
        _require(self.name, "search", self.search, Search)

    @property
    def swaps(self) -> frozenset[str]:
        """The kinds of edit that the judge reads."""
        return self.search.swaps if self.space is None else self.space.swaps

    def prepare(self, resources: Resources) -> None:
        """Let each part load what it needs."""
        for part in filter(None, (self.space, *self.constraints, self.search)):
            part.prepare(resources)

    def run(self, instance: AttackInstance, rng: Random) -> Steps[SearchResult]:
        """Attack one row, under a new referee."""
        return _RecipeRun(self, instance, rng).run()

    def edit_set(self, cap: Cap = NO_CAP) -> str:
        """Describes the texts that the recipe allows, under a further cap."""
        caps = sorted(map(identity, {self.cap, cap} - {NO_CAP}))
        return ", ".join([*map(identity, [self.space or self.search, *self.constraints]), *caps])

    def identity(self) -> str:
        """Describes the search and the texts that it may try."""
        return f"{identity(self.search)} over {self.edit_set()}"


def check_parts(name: str, space: object, constraints: object, cap: object) -> None:
    """Refuse the mistakes that are easy to make in writing a recipe or a threat."""
    if space is not None:
        _require(name, "space", space, Space)
    if not isinstance(constraints, Sequence):
        raise InputError(f"The constraints of {name} must be a list.")
    for constraint in constraints:
        _require(name, "constraint", constraint, Constraint)
    _require(name, "cap", cap, Cap)


def _require(name: str, role: str, given: object, kind: type) -> None:
    if not isinstance(given, kind):
        hint = f" Write {given.__name__}()." if isinstance(given, type) else ""
        raise InputError(
            f"The {role} of {name} must be a {kind.__name__}, not {given!r:.80}.{hint}"
        )


class _RecipeRun(Referee):
    """The half of the referee that no search sees. It runs the search, and says how that ended."""

    def __init__(self, recipe: Recipe, instance: AttackInstance, rng: Random) -> None:
        self._recipe, search, answers = recipe, recipe.search, instance.answers
        answers.start_attack(instance.limits.budget or recipe.budget or math.inf)
        members = recipe.space.members() if recipe.space else ()
        reader = answers.victim.word_reader() if search.merges else None
        merging = Merging(reader, recipe.swaps, len(members) == 1) if reader else None
        words = (instance.positions, instance.visible)
        pool = CandidatePool(instance.text, recipe.constraints, *words, answers.budget, merging)
        goal = scale_free(instance.goal) if search.by_margin else instance.goal
        verifier = FlipVerifier(answers, goal, instance.judge, recipe.swaps, instance.kinds)
        super().__init__(instance, rng, pool, verifier, members, recipe.cap)

    def run(self) -> Steps[SearchResult]:
        """Score the original, run the search to its end, and say how it ended."""
        yield from self._answers.of_original(self._original)
        (self.start,) = yield from self._look([self._original])
        proves = self._answers.victim.model.traits.fires_in_any_text
        if self._recipe.search.only_adds and proves and proves(self.text.fields):
            return self._result(Outcome.PROVED)
        space, by_member = self._recipe.space, self._recipe.search.by_member
        if space is not None and not by_member:
            yield from self.offer(space)
            self._unoffered.clear()
        if self.candidates or space is None or by_member:
            if isinstance(steps := self._recipe.search.run(self), Iterable):
                yield from self._to_its_end(steps)
            # The texts that such a search meant to try would pass for texts that hold.
            if self._unstarted or not isinstance(steps, Iterable):
                raise RobustkitError(
                    f"The search of {self._recipe.name} must call `referee.score` with `yield "
                    "from`, every time."
                )
        if not self._verifier.accepted:
            yield from self._verifier.verify_nearest(self._answers.victim.misses_to_recheck)
        if self._recipe.search.minimal and self._verifier.accepted:
            yield from self._to_its_end(self._undo_spare_edits())
        return self._result()

    def _undo_spare_edits(self) -> Steps[None]:
        """Make sure that the flip to be saved needs each of its edits.

        The search minimised its flips by the fast path's scores, which can miss a smaller flip.
        So the model's own answer decides on those that come near one, except where that takes
        hundreds of samples.
        """
        done = None
        while (flip := self._verifier.flip()) and flip is not done:
            done, variant = flip, flip.result.variant
            if len(variant.edits) > MANY_EDITS:
                return
            for edit in variant.edits:
                if len(variant.edits) > 1 and (yield from self._still_flips(variant.without(edit))):
                    variant = variant.without(edit)

    def _still_flips(self, variant: Variant) -> Steps[bool]:
        results = yield from self.score([variant], stop=False)
        if self._answers.victim.is_exact:
            near = self._near(results, self._answers.victim.widest_error)
            if (yield from self._screen([result.variant for result in near], flips_only=True)):
                self._verifier.add([], near)
        return (yield from self._verifier.verify([variant]))

    def _result(self, outcome: Outcome | None = None) -> SearchResult:
        flip = self._verifier.flip()
        best = flip.result if flip else best_of([self.start, *self._verifier.tried.values()])
        attempt = Attempt(
            attack=self._recipe.name,
            result=outcome or self._outcome(),
            queries=self.queries,
            edits=list(best.variant.edits),
            words_changed=best.variant.size,
            fewest_words=self._verifier.fewest_words(),
            judge_score=flip.score if flip else None,
            doubted=len(self._verifier.doubted),
            kinds=dict.fromkeys(sorted(self._pool.merged_kinds), False) | self._verifier.kinds(),
            kinds_apart=self._apart,
            tricks=self._tricks,
            stages=self._stages,
        )
        return SearchResult(attempt, best)

    def _outcome(self) -> Outcome:
        if self._verifier.flip():
            return Outcome.FOOLED if self._verifier.accepted else Outcome.SUSPECT
        tried = self._verifier.tried
        ran_out = self._answers.is_exhausted or self._cut_short or self._pool.is_partial
        if not tried.keys().isdisjoint([*self._answers.undecided, *self._answers.non_labels]):
            return Outcome.UNDECIDED
        covered = bool(tried or self._pool.merged_kinds)
        if not covered and not ran_out:
            return Outcome.NO_CANDIDATES
        listed = self._recipe.space and not (self._unoffered or self._recipe.search.own_edits)
        if covered and listed and self._pool.are_all_in(tried, self.max_edits):
            proved = self._instance.provable and not self._any_imprecise
            return Outcome.PROVED if proved else Outcome.SURVIVED
        return Outcome.OUT_OF_BUDGET if ran_out else Outcome.SURVIVED
