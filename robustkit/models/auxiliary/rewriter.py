"""An instruction-tuned language model that rewrites sentences."""

from collections.abc import Sequence
from functools import cached_property

import torch

from robustkit.core.errors import InputError
from robustkit.models.hf.checkpoints import AnyLanguageModel, NotGenerative, load_pretrained, quiet
from robustkit.models.hf.download import pinned
from robustkit.models.torch_utils import find_device

# Starting the model's reply for it leaves no room for a preamble.
_REPLY = 'Here is the rewritten sentence:\n\n"'
_GROWTH, _SPARE = 1.5, 8  # a rewrite may have this many times the tokens, and a few more


class Rewriter:
    """A causal or a sequence-to-sequence model. It decodes greedily, so it needs no seed."""

    def __init__(self, name: str, device: str | None) -> None:
        unfit = InputError(
            f"{name} cannot write paraphrases. Give a causal or sequence-to-sequence model that "
            "follows instructions."
        )
        try:
            network, self._tokenizer, missing = load_pretrained(pinned(name), AnyLanguageModel)
        except NotGenerative:
            raise unfit from None
        if missing:
            raise unfit
        self._network = network.to(find_device(device)).eval()
        self._continues = not network.config.is_encoder_decoder
        self._chats = self._continues and bool(self._tokenizer.chat_template)
        if self._continues:
            self._tokenizer.padding_side = "left"
            self._tokenizer.pad_token = self._tokenizer.pad_token or self._tokenizer.eos_token

    def rewrite(self, requests: Sequence[tuple[str, str]]) -> list[str]:
        """Rewrite each sentence as its instruction asks. An unfinished reply is left empty."""
        tokenizer = self._tokenizer
        prompts = [self._prompt(*request) for request in requests]
        inputs = tokenizer(
            prompts, padding=True, add_special_tokens=not self._chats, return_tensors="pt"
        ).to(self._network.device)
        limits = [int(_GROWTH * len(tokenizer.tokenize(text))) + _SPARE for _, text in requests]
        with torch.inference_mode(), quiet():
            tokens = self._network.generate(
                input_ids=inputs["input_ids"],
                attention_mask=inputs["attention_mask"],
                max_new_tokens=max(limits),
                do_sample=False,
                num_beams=1,
                pad_token_id=tokenizer.pad_token_id,
                eos_token_id=self._ends,
            )
        replies = tokens[:, inputs["input_ids"].shape[1] if self._continues else 1 :].tolist()
        return [self._read(reply[:limit]) for reply, limit in zip(replies, limits, strict=True)]

    @cached_property
    def _ends(self) -> list[int]:
        """The tokens that end a reply: the model's own, and for a causal model any line break."""
        own = self._network.generation_config.eos_token_id or self._tokenizer.eos_token_id
        pieces = self._tokenizer.batch_decode([[token] for token in range(len(self._tokenizer))])
        breaks = [token for token, piece in enumerate(pieces) if piece.startswith("\n")]
        return [*(own if isinstance(own, list) else [own]), *breaks]

    def _prompt(self, instruction: str, sentence: str) -> str:
        request = f'{instruction}\n\n"{sentence}"'
        if self._chats:
            turn = [{"role": "user", "content": request}]
            chat = self._tokenizer.apply_chat_template(
                turn, tokenize=False, add_generation_prompt=True
            )
            return f"{chat}{_REPLY}"
        return f"{request}\n\n{_REPLY}" if self._continues else f"{instruction} {sentence}"

    def _read(self, reply: list[int]) -> str:
        end = next((at for at, token in enumerate(reply) if token in self._ends), None)
        text: str = self._tokenizer.decode(reply[:end], skip_special_tokens=True)
        line, broken, _ = text.strip().partition("\n")
        if end is None and not broken:
            return ""
        return (line.rpartition('"')[0] or line if self._continues else line).strip()
