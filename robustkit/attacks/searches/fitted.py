"""The base class of attacks that are first fitted on some rows, and then tried on the others."""

from abc import abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np

from robustkit.attacks.engine import Referee, Search, Steps
from robustkit.attacks.engine.victim import GRADIENT_COST, Victim
from robustkit.attacks.goals import Predict
from robustkit.core.errors import InputError
from robustkit.models.base import NotALabel, TokenValues
from robustkit.text import Text, Variant
from robustkit.text.words import Fields

_NO_LABEL = -2.0  # the objective of a chat model's reply that is none of its labels


@dataclass
class Fitting:
    """All that a `FittedSearch` sees of the rows that are set aside for it, and of the model."""

    victim: Victim
    goal: Predict
    texts: Sequence[Text]
    """The texts to flip. The model gets each of them right."""
    examples: Sequence[tuple[Fields, int | None]]
    """Every row that was set aside, with its class."""
    field: int
    """The index of the string to edit: 0, unless `--edit-column` names the second of a pair."""
    max_added: float
    """How many characters an edited text may gain. It is infinite without `--max-added`."""
    queries: int = 0

    def score(self, texts: Sequence[Fields]) -> Steps[list[float]]:
        """Ask the model, at one query for each text. Call it with `yield from`.

        Args:
            texts: Each is a tuple of one string or two, such as a variant's `fields`.

        Returns:
            The log-odds of the classes that the fit aims at, for each text.
        """
        self.queries += len(texts)
        answers = yield from self.victim.search.ask_tolerating(NotALabel, texts)
        labelled = [each for each in answers if not isinstance(each, NotALabel)]
        values = iter(self.goal.objective(np.array(labelled)) if labelled else ())
        return [_NO_LABEL if isinstance(each, NotALabel) else next(values) for each in answers]

    def gradients(self, texts: Sequence[Fields]) -> Steps[list[TokenValues]]:
        """The gradient of those log-odds at each text's tokens."""
        self.queries += GRADIENT_COST * len(texts)
        return self.victim.gradients.ask([(text, self.goal) for text in texts])


class FittedSearch(Search):
    """Fits one string on rows that the run sets aside, and then tries it on each other row."""

    rows: int = 128
    """How many rows to set aside."""
    value: str | None = None
    """What was fitted. If it is given beforehand, nothing is fitted and no row is set aside."""

    own_edits = True

    @abstractmethod
    def fit(self, fitting: Fitting) -> Steps[str]:
        """Find the string. This is a generator, which calls `fitting.score` with `yield from`.

        Args:
            fitting: The rows that are set aside, and the way to ask the model about them.

        Returns:
            What the run saves and gives to `apply`, or an empty string if nothing helps.
        """

    @abstractmethod
    def apply(self, value: str, text: Text, field: int) -> Variant:
        """Edit one text. `verify` calls this too, on a search that has not been prepared.

        Args:
            value: What `fit` returned.
            text: The original text.
            field: The index of the string to edit.
        """

    def with_value(self, value: str) -> "FittedSearch":
        fitted = copy(self)
        vars(fitted)["value"] = value  # the search may be a frozen dataclass
        return fitted

    def run(self, referee: Referee) -> Steps[None]:
        if self.value is None:
            raise InputError(f"{self!r} is not fitted. Only robustkit attack can fit it.")
        if referee.editable and self.value:
            yield from referee.score([self.apply(self.value, referee.text, referee.field or 0)])
