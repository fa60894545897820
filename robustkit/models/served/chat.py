"""OpenAI-style chat: the request for any reply, and the format that reads a label from one."""

import math
import re
from collections.abc import Sequence
from typing import Any

from robustkit.core.errors import InputError
from robustkit.models.options import TEXTS, LoadOptions, check_fields, filled
from robustkit.models.served.connection import Connection, Refused
from robustkit.models.served.wire import Prediction, WireFormat, WrongShape, as_number, at
from robustkit.text.names import fold
from robustkit.text.words import Fields

_LIMIT = "max_completion_tokens"
_SPARE_TOKENS, _TO_REASON = 16, 2048
_ALTERNATIVES = (20, 5)  # the most that the format allows, and the most that some servers do
_LEAST_LOGPROB = -100.0
_THOUGHT = r"(?:\s*<think>.*?</think>)?"
_MARKS = r"""[\s*_`"'“”‘’#\[(<>{]*"""
# What may stand before a label: `Sentiment:`, or `The sentiment of the review is`.
_HEADING = r"\w+[*_]*:"
_STATEMENT = r'(?:the|this|it)(?: (?!(?:is|that|if|whether|not?)\b)\w+| "[^"\n]*"){0,6} is:?\s'
_SHOWN = 200  # characters of a reply that is no label


class Chat(WireFormat):
    """One user's turn for each request, decoded greedily. A reply's text is its `label`."""

    name, route, takes_model = "openai-chat", "/v1/chat/completions", True

    def __init__(self, options: LoadOptions, tokens: int) -> None:
        super().__init__(options)
        self.batch_size = 1
        self._fields: dict[str, Any] = {"temperature": 0, _LIMIT: tokens}
        self._fields |= {"model": options.api_model} if options.api_model else {}

    def body(self, texts: Sequence[Fields]) -> Any:
        return self._fields | {"messages": [{"role": "user", "content": self._turn(texts[0])}]}

    def _turn(self, text: Fields) -> str:
        return text[0]

    def read(self, reply: Any, texts: int) -> list[Prediction]:
        """A reply that was cut off is left empty."""
        said, is_cut = _content(reply), at(reply, "choices", 0).get("finish_reason") == "length"
        return [Prediction(label="" if is_cut and "\n" not in said.strip() else said)]

    def adapt(self, refusal: Refused) -> bool:
        """Servers differ in the fields that they take, and name the one that they refuse."""
        fields = self._fields
        named = refusal.reply.body if refusal.reply.status in (400, 403, 422) else ""
        if "top_logprobs" in named and fields.get("top_logprobs") == _ALTERNATIVES[0]:
            fields["top_logprobs"] = _ALTERNATIVES[1]
        elif "logprobs" in named and "logprobs" in fields:
            del fields["logprobs"], fields["top_logprobs"]
        elif _LIMIT in named and _LIMIT in fields:
            fields["max_tokens"] = fields.pop(_LIMIT)
        elif "temperature" in named and "temperature" in fields:
            del fields["temperature"]
            self.notes.append("The server refuses a temperature of 0, so its replies may vary.")
        else:
            return False
        return True


class ChatClassifier(Chat):
    """The reply's text decides the class. Its logprobs, if there are any, give the scores."""

    takes_pairs = True

    def __init__(self, options: LoadOptions) -> None:
        if not options.prompt or options.hypothesis or len(options.labels) < 2:
            raise InputError(
                f"--api {self.name} needs --prompt, with {TEXTS[0]} where the text goes, and the "
                "words that the model may answer: --labels A,B."
            )
        if options.outputs not in (None, "labels"):
            raise InputError("For a chat model, --outputs may only say labels, to ignore logprobs.")
        super().__init__(options, _SPARE_TOKENS + max(map(len, options.labels)))
        self._prompt, self.classes = options.prompt, options.labels
        self.identity.append(options.prompt)
        if not options.outputs:
            self._fields |= {"logprobs": True, "top_logprobs": _ALTERNATIVES[0]}
        self._labels = sorted(options.labels, key=len, reverse=True)
        any_label = "|".join(f"({re.escape(label)})" for label in self._labels)
        # A full stop or the like must follow, since `No idea` and `Spam? No` are not the answers
        # that they begin with.
        self._answer = re.compile(
            rf"{_THOUGHT}(?:{_MARKS}(?:{_HEADING}|{_STATEMENT}))??{_MARKS}(?:{any_label})[*_`\"'”’\])>}}]*"
            rf"(?:\s*$|[ \t]*\n|[.!。！](?!\w)|(?:[,;，]| [-–—(])(?!\W*(?:{any_label})\b))",
            re.IGNORECASE | re.DOTALL,
        )

    def connect(self, connection: Connection, pairs: bool, labels: Sequence[str]) -> None:
        check_fields(self._prompt, 1 + pairs)

    def _turn(self, text: Fields) -> str:
        return filled(self._prompt, text)

    def read(self, reply: Any, texts: int) -> list[Prediction]:
        said = _content(reply)
        if not (found := self._answer.match(said)):
            return [Prediction(said=said[:_SHOWN])]
        group = next(number for number, label in enumerate(found.groups(), 1) if label)
        tokens = (at(reply, "choices", 0).get("logprobs") or {}).get("content")
        scores = None
        if tokens and "logprobs" in self._fields:
            scores = label_probabilities(tokens, said[found.start(group) :], self.classes)
            self.outputs = "probabilities"
        return [Prediction(scores, self._labels[group - 1])]

    def allow_reasoning(self, said: str) -> None:
        """Raise the limit on tokens if a trial's reply shows that thinking used them up."""
        limit = _LIMIT if _LIMIT in self._fields else "max_tokens"
        if self._fields[limit] != _TO_REASON and re.match(r"\s*(<think>|$)", said):
            self._fields[limit] = _TO_REASON
            self.notes.append(
                f"The model reasons first, so a reply may have {_TO_REASON:,} tokens."
            )


def label_probabilities(tokens: Any, rest: str, labels: Sequence[str]) -> dict[str, float]:
    """Each label's share of the probability, where the reply from its label onward is `rest`.

    At the label's first token, each alternative counts for the labels that it could begin, so
    `Spam` and ` spam` add up. The reply's own token is followed further while several labels begin
    with it. A label that is not listed gets the least probability that is.
    """
    names = {label: fold(label) for label in labels}
    totals, written, reached, least = dict.fromkeys(labels, 0.0), "", 1.0, 1.0

    def begun_by(start: str) -> list[str]:
        start = fold(re.sub(rf"^{_MARKS}", "", start))
        if going_on := [label for label, name in names.items() if start and name.startswith(start)]:
            return going_on
        ended = (label for label, name in names.items() if re.match(rf"{re.escape(name)}\W", start))
        return sorted(ended, key=len)[-1:]

    for token in _from_label(tokens, rest):
        own = str(at(token, "token"))
        options: dict[str, float] = {}
        for each in token.get("top_logprobs") or ():
            text = str(at(each, "token"))
            options[text] = options.get(text, 0.0) + _probability(each)
        options.setdefault(own, _probability(token))
        # With its own token alone, all that is known is that the others share what is left.
        rest_share = max(1 - options[own], math.exp(_LEAST_LOGPROB))
        least = reached * (min(options.values()) if len(options) > 1 else rest_share)
        for text, probability in options.items():
            for label in (begun := begun_by(written + text)) if text != own else ():
                totals[label] += reached * probability / len(begun)
        written, reached = written + own, reached * options[own]
        if len(begun_by(written)) == 1:
            break
    for label in sorted(begun_by(written), key=len)[:1]:
        totals[label] += reached
    shares = {
        label: total or max(least, math.exp(_LEAST_LOGPROB)) for label, total in totals.items()
    }
    return {label: share / sum(shares.values()) for label, share in shares.items()}


def _from_label(tokens: Any, rest: str) -> list[Any]:
    """The tokens from the one in which the label begins."""
    pieces = [str(at(token, "token")) for token in tokens]
    whole = "".join(pieces)
    start = whole.rfind(rest.rstrip())
    if start < 0:  # a token may hold part of a character, which its string cannot show
        start = len(whole) - len(re.sub(rf"^{_THOUGHT}{_MARKS}", "", whole, flags=re.DOTALL))
    for number, piece in enumerate(pieces):
        if (start := start - len(piece)) < 0:
            return list(tokens[number:])
    return list(tokens)


def _probability(token: Any) -> float:
    """Servers write a probability of 0 as -9999, as null or as minus infinity."""
    logprob = at(token, "logprob")
    logprob = _LEAST_LOGPROB if logprob in (None, -math.inf) else as_number(logprob)
    return math.exp(min(max(logprob, _LEAST_LOGPROB), 0))


def _content(reply: Any) -> str:
    message = at(reply, "choices", 0, "message")
    if not isinstance(message, dict):
        raise WrongShape("its message is not an object")
    said = message.get("content") or ""
    if not isinstance(said, str):
        raise WrongShape("its message's content is not a string")
    if not said and message.get("refusal"):
        return f"(refusal) {message['refusal']}"
    return said
