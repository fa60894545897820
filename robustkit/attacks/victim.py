"""The model as the engine sees it, and one row's account with it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from robustkit.attacks.scheduler import Service, Steps
from robustkit.models.base import Array, Model, Scorer
from robustkit.text import Fields


@dataclass(frozen=True)
class Victim:
    """`search` may be off by `slack`; `exact` is the ordinary forward pass. They may be one."""

    search: Service[Fields, Array]
    exact: Service[Fields, Array]
    slack: float = 0.0
    unknown_token: str = Model.unknown_token

    @classmethod
    def of(cls, model: Model, scorer: Scorer) -> "Victim":
        exact: Service[Fields, Array] = Service(model.logits)
        search = exact if scorer.logits == model.logits else Service(scorer.logits)
        return cls(search, exact, scorer.slack, model.unknown_token)


@dataclass
class Account:
    """The texts scored for one row. Its attacks share them, so none is scored or counted twice."""

    victim: Victim
    _searched: dict[Fields, Array] = field(default_factory=dict)
    _confirmed: dict[Fields, Array] = field(default_factory=dict)

    @property
    def queries(self) -> int:
        return len(self._searched)

    def open(self, original: Fields) -> Steps[Array]:
        """The original's exact outputs, which are the row's first query."""
        self._searched[original] = yield from self.confirm(original)
        return self._searched[original]

    def score(self, texts: Sequence[Fields]) -> Steps[list[Array]]:
        fresh = [text for text in texts if text not in self._searched]
        self._searched.update(zip(fresh, (yield from self.victim.search.ask(fresh)), strict=True))
        return [self._searched[text] for text in texts]

    def confirm(self, text: Fields) -> Steps[Array]:
        if self.victim.search is self.victim.exact and text in self._searched:
            return self._searched[text]
        if text not in self._confirmed:
            (self._confirmed[text],) = yield from self.victim.exact.ask([text])
        return self._confirmed[text]
