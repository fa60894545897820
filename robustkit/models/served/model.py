"""The adapters for a classifier behind HTTP, and for a chat server that rewrites sentences."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from robustkit.core.errors import InputError, RobustkitError, listing
from robustkit.core.hashing import fingerprint
from robustkit.core.redaction import shown
from robustkit.models.base import Ability, Model, NotALabel, Precision, Scorer
from robustkit.models.black_box import BadOutput
from robustkit.models.function import FunctionModel, meanings
from robustkit.models.logits import Array, decided, decided_labels
from robustkit.models.options import LoadOptions
from robustkit.models.served.chat import Chat, ChatClassifier
from robustkit.models.served.connection import Connection, Refused
from robustkit.models.served.diagnosis import advice, failed_trial, wire_format, without_api
from robustkit.models.served.server import Answered, Server
from robustkit.models.served.wire import Prediction, WireFormat
from robustkit.text.names import fold, truth, whole
from robustkit.text.words import Fields

_ROUNDING = 1e-3  # a server batches a text with other people's, often in half precision
_TRIED = 3  # texts that the server may refuse before the trial call gives up


def load_served(url: str, options: LoadOptions) -> Model:
    """Nothing is sent yet, unless `--api` is missing and has to be guessed for the message."""
    if options.chat_template or (options.max_length and not options.windows):
        flag = "--chat-template" if options.chat_template else "--max-length"
        raise InputError(f"{flag} is for local models, since a server does that. Leave it out.")
    connection = Connection(url, options.api_key_env, options.concurrency, options.api_timeout)
    if options.api is None:
        raise without_api(url, connection)
    wire = wire_format(options.api, options)
    if options.prompt and not isinstance(wire, ChatClassifier):
        raise InputError("For a server, --prompt is for --api openai-chat. Leave it out.")
    return ServedModel(Server(url, connection, wire), options.api)


class ServedModel(FunctionModel):
    """Reads a server's scores or labels as those of a function. Where it gives both, its label is
    the prediction, and its scores guide the search.

    `logits` always asks the server, so that noise or a changed model shows. The scorer, which
    searches use, first looks among the answers that the run has paid for.
    """

    def __init__(self, server: Server, api: str) -> None:
        options = server.api.options
        super().__init__(server.ask, server.name, options.labels, options.outputs)
        self._server, self._api_name = server, api
        self._held: dict[Fields, Prediction | RobustkitError] = {}
        """The answers of calls that failed. A prediction is used once, and a failure stays."""
        self.missing_ability_hint = "A server shows nothing of a model's inside."
        self.traits = replace(
            self.traits,
            batch_size=max(32, 4 * server.connection.concurrency),
            is_prompted=isinstance(server.api, ChatClassifier),
            one_per_request=server.one_per_request,
        )

    def scorer(
        self, precision: Precision, samples: Sequence[Fields], prefer: str | None = None
    ) -> Scorer:
        note = " ".join([f"It was asked through --api {self._api_name}.", *self._server.api.notes])
        once = partial(self._batch, ask=self._server.ask_once)
        return Scorer(self.traits.precision, once, note, ordinary=True, prefetch=self._prefetch)

    def _prefetch(self, texts: Sequence[Fields]) -> None:
        self._server.prefetch([text for text in texts if text not in self._held])

    def setup_fingerprint(self) -> str:
        return fingerprint(self._server.api.identity)

    def _learn(self, texts: list[Fields], labels: Sequence[str]) -> tuple[list[Fields], Array]:
        api, trial = self._server.api, self._trial_answers(texts, labels)
        self._server.check_kept(trial)
        found = list(trial.values())
        has_labels = all(each.label is not None for each in found)
        self._reads_labels = has_labels and (
            self._outputs == "labels" or any(each.scores is None for each in found)
        )
        if self._reads_labels:
            if any(isinstance(each.label, list) for each in found):
                raise BadOutput(
                    f"{self.name} gives a list of labels for a text. That needs their scores as "
                    "well. Or make the template's label true or false, as "
                    "contains(labels, 'spam') does."
                )
            self._outputs = self._outputs or "labels"
        else:
            self._decides = has_labels and api.label_decides
            self._outputs = self._outputs or api.outputs
            if self._decides and isinstance(found[0].label, list):
                self._outputs = self._outputs or "multilabel"
            self._declared = self._outputs is not None
            self._columns = name_outputs(api, found, labels, self.name)
        self._learn_outputs(self._as_array(self._values(found), len(found)), labels)
        if Ability.SCORES not in self.abilities:
            what = "logprobs" if self.traits.is_prompted else "scores"
            self.missing_ability_hint = f"The server gives no {what}."
            api.notes.append(f"The search had labels alone, and no {what}.")
        return list(trial), self._as_logits(found)

    def _trial_answers(
        self, texts: list[Fields], labels: Sequence[str]
    ) -> dict[Fields, Prediction]:
        """The first call has one text, so that a wrong address or format costs next to nothing."""
        server = self._server
        server.connect(len(texts[0]) > 1, labels)
        for tries, text in enumerate(sorted(texts, key=lambda each: sum(map(len, each))), 1):
            try:
                first = server.try_out(text)
                break
            except Refused as refusal:
                is_the_text = refusal.reply.status in (400, 413, 422, 500)
                if not is_the_text or tries == min(_TRIED, len(texts)):
                    raise failed_trial(
                        self.name, self._api_name, server.connection, refusal
                    ) from None
        api = server.api
        if isinstance(api, ChatClassifier) and first.said is not None:
            api.allow_reasoning(first.said)
        answers = dict(zip(texts, map(self._checked, server.ask(texts, spread=False)), strict=True))
        usable = {text: each for text, each in answers.items() if isinstance(each, Prediction)}
        if not usable:
            hint = " Make --prompt ask for one of them alone." if self.traits.is_prompted else ""
            failure = answers[text]
            raise InputError(f"A trial call of {self.name} failed on every text. {failure}{hint}")
        return usable

    def _choose_batching(self, logits: Array) -> None:
        if self._server.api.batch_size > 1:
            super()._choose_batching(logits)
        if self._one_at_a_time:
            self._server.api.batch_size, self._one_at_a_time = 1, False
            self._server.api.notes.append(
                "Its scores depend on the batch, so each text went alone."
            )
        self.traits = replace(self.traits, tolerance=max(self.traits.tolerance, _ROUNDING))

    def _batch(
        self, texts: Sequence[Fields], ask: Callable[..., list[Answered]] | None = None
    ) -> Array:
        """One failed text fails the call. The engine then asks about the others again, and gets
        their answers from this call without sending them twice."""
        # The trial needs whole batches, to see if they change the scores.
        ask = ask or partial(self._server.ask, spread=not self.traits.needs_samples)
        held = list(map(self._take_held, texts))
        missing = [text for text, answer in zip(texts, held, strict=True) if answer is None]
        fresh = map(self._checked, ask(missing))
        answers = [answer or next(fresh) for answer in held]
        found = [answer for answer in answers if isinstance(answer, Prediction)]
        if len(found) == len(texts):
            return self._as_logits(found)
        pairs = list(zip(texts, answers, strict=True))
        failed = {text: answer for text, answer in pairs if isinstance(answer, RobustkitError)}
        self._held |= dict(pairs) | failed
        raise next(iter(failed.values())).with_traceback(None)

    def _take_held(self, text: Fields) -> Prediction | RobustkitError | None:
        answer = self._held.get(text)
        return self._held.pop(text) if isinstance(answer, Prediction) else answer

    def _checked(self, answer: Answered) -> Prediction | RobustkitError:
        if isinstance(answer, Prediction) and answer.said is not None:
            return NotALabel(answer.said, self.classes)
        return answer

    def _values(self, found: Sequence[Prediction]) -> list[Any]:
        values = [each.label if self._reads_labels else each.scores for each in found]
        if None in values:
            lacking = "a label" if self._reads_labels else "scores"
            raise BadOutput(f"{self.name} gave {lacking} in its trial call, and now gives none.")
        return [[*x.values()] if isinstance(x, dict) and len(x) == 1 else x for x in values]

    def _as_logits(self, found: Sequence[Prediction]) -> Array:
        logits = self._read(self._as_array(self._values(found), len(found)))
        if not self._server.api.label_decides:
            self._check_order(found, logits)
        if not self._decides:
            return logits
        own = {fold(name): index for index, name in enumerate(self._columns or self.classes)}
        indices = own if self.multilabel_classes else meanings(self.classes, ()) | own
        lists = (each.label if isinstance(each.label, list) else [each.label] for each in found)
        labels = [[fold(str(name)) for name in names] for names in lists]
        if unknown := sorted({name for names in labels for name in names} - indices.keys()):
            raise BadOutput(
                f"{self.name} decided on {shown(listing(unknown, 3))}, but its scores are for "
                f"{listing(self.classes)}. Name them as it does, with --labels A,B."
            )
        if self.multilabel_classes:
            return decided_labels(logits, np.array([np.isin([*own], names) for names in labels]))
        if any(len(names) != 1 for names in labels):
            raise BadOutput(f"{self.name} gave a list of labels. Give --outputs multilabel.")
        return decided(logits, [indices[name] for (name,) in labels])

    def _check_order(self, found: Sequence[Prediction], logits: Array) -> None:
        """The trial call may have shown only some of the names of scores that come in a list."""
        names = [*map(fold, self.classes)]
        for (_, label, _), row in zip(found, logits, strict=True):
            name = fold(str(label))
            if name in names and row[names.index(name)] < row.max():
                raise BadOutput(
                    f"{self.name} calls its output {row.argmax() + 1} {label}. Give --labels in "
                    "the model's order."
                )


def name_outputs(
    api: WireFormat, trial: Sequence[Prediction], labels: Sequence[str], model: str
) -> Sequence[str]:
    """Return no names where the scores' own keys, or `--labels`, are all there is to go by.

    `labels` are the data's.
    """
    scores = trial[0].scores
    if isinstance(scores, dict):
        if len(scores) == 1:  # it is the second of two classes, or the only label that can fire
            return list(scores) if isinstance(trial[0].label, list) else ()
        if set(api.classes) == scores.keys():
            return api.classes
        numbered = [f"LABEL_{index}" for index in range(len(scores))]
        return numbered if set(numbered) == scores.keys() else ()
    return _by_top_labels(trial, api, labels, model)


def _by_top_labels(
    trial: Sequence[Prediction], api: WireFormat, labels: Sequence[str], model: str
) -> Sequence[str]:
    """Scores without names take those that the server gives to each text's largest score."""
    rows = [(each.scores, each.label) for each in trial if isinstance(each.scores, list)]
    seen = {
        (scores.index(max(scores)), label)
        for scores, label in rows
        if isinstance(label, str) and whole(label) is None and truth(label) is None
    }
    names, given = dict(seen), [*map(fold, api.options.labels)]
    if not seen or (width := len(rows[0][0])) < 2:
        return ()
    if not len(seen) == len(names) == len(set(names.values())):
        return ()  # the server decides by a rule of its own, so its labels show no order
    if given:
        for index, name in names.items():
            if fold(name) in given and given.index(fold(name)) != index:
                raise BadOutput(
                    f"--labels has {name} in place {given.index(fold(name)) + 1}, but it is "
                    f"output {index + 1} of {model}. Give them in the model's order."
                )
        is_renamed = len(names) == width and not {*map(fold, names.values())} & set(given)
        return [names[index] for index in range(width)] if is_renamed else ()
    if all(name == f"LABEL_{index}" for index, name in names.items()):
        return [f"LABEL_{index}" for index in range(width)]
    unseen = [index for index in range(width) if index not in names]
    written = {fold(label): label for label in labels if any(map(str.isalpha, label))}
    others = written.keys() - map(fold, names.values())
    if len(unseen) == len(others) == 1 and len(written) == width:
        names[unseen.pop()] = written[others.pop()]
    if unseen and (written or api.label_decides):
        raise BadOutput(
            f"{model} has {width} outputs, and its trial call named only "
            f"{listing(f'{name} (output {i + 1})' for i, name in sorted(names.items()))}. Name "
            "them all, in order, with --labels A,B."
        )
    return () if unseen else [names[index] for index in range(width)]


_TOKENS = 256  # twice those of the longest sentence that is rewritten
_TRIAL = ("Paraphrase this sentence.", "The train leaves at nine.")


class ServedRewriter:
    """It has a key of its own, so that the victim's never goes to another server."""

    def __init__(self, url: str, model: str | None, key_variable: str | None) -> None:
        connection = Connection(url, key_variable, key_option="--set paraphrase.api_key_env")
        self._server = Server(
            url, connection, Chat(LoadOptions(api_model=model), _TOKENS), is_helper=True
        )
        try:
            self._server.try_out(_turn(*_TRIAL))
        except Refused as refusal:
            hint = advice(connection, refusal).replace("--api-model", "--set paraphrase.api_model")
            raise InputError(
                f"A trial call of {url}, which is to write the paraphrases, failed. "
                f"{str(refusal).rstrip('.')}. {hint or 'It must be an OpenAI-style chat server.'}"
            ) from None

    def rewrite(self, requests: Sequence[tuple[str, str]]) -> list[str]:
        """Rewrite each sentence as its instruction asks. An unfinished reply is left empty."""
        replies = []
        for answer in self._server.ask([_turn(*request) for request in requests]):
            if isinstance(answer, Refused):
                raise answer
            replies.append(_sentence(str(answer.label)))
        return replies


def _turn(instruction: str, sentence: str) -> tuple[str]:
    return (f'{instruction} Reply with the new sentence alone.\n\n"{sentence}"',)


def _sentence(reply: str) -> str:
    """The first line that is not a preamble, such as `Here it is:`, without its quotation marks."""
    lines = map(str.strip, reply.rpartition("</think>")[2].splitlines())
    line = next((line for line in lines if line and not line.endswith(":")), "")
    return re.sub(r'^["“](.*)["”]$', r"\1", line)
