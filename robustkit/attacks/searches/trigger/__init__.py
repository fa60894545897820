"""Universal triggers (Wallace et al., 2019): one short phrase, put in front of every row."""

from dataclasses import dataclass

from robustkit.attacks.engine.referee import Referee
from robustkit.attacks.model_requests import Steps
from robustkit.attacks.padding import added
from robustkit.attacks.resources import Resources
from robustkit.attacks.searches.base import Search
from robustkit.core.errors import InputError
from robustkit.models.base import Ability
from robustkit.text import Text, Variant
from robustkit.text.languages import ENGLISH


def triggered(text: Text, field: int | None, phrase: str) -> Variant:
    return added(text, field or 0, phrase, "trigger", in_front=True)


@dataclass(frozen=True)
class Trigger(Search):
    """Tries the `phrase` on a row. Without one, the run first fits a phrase of at most `words`
    words on `rows` other rows."""

    words: int
    rows: int
    phrase: str | None

    own_edits = True
    swaps = frozenset({"trigger"})
    IDENTITY = "Trigger(words={words}, rows={rows}, phrase={phrase})"

    @property
    def needs(self) -> frozenset[Ability]:
        return frozenset({Ability.LABELS if self.phrase else Ability.SCORES})

    def prepare(self, resources: Resources) -> None:
        if self.phrase is None:
            resources.require_language("its neutral words", ENGLISH)

    def run(self, referee: Referee) -> Steps[None]:
        if self.phrase is None:
            raise InputError("trigger has no phrase. Only robustkit attack can fit one.")
        if referee.editable and self.phrase:
            yield from referee.score([triggered(referee.text, referee.field, self.phrase)])
