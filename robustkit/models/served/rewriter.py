"""A chat server that rewrites sentences."""

import re
from collections.abc import Sequence

from robustkit.core.errors import InputError
from robustkit.models.options import LoadOptions
from robustkit.models.served.chat import Chat
from robustkit.models.served.connection import Connection, Refused
from robustkit.models.served.diagnosis import advice
from robustkit.models.served.server import Server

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
