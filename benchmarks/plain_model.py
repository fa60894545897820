"""The benchmark's victims in plain transformers, for TextAttack and for replaying flips."""

from collections.abc import Sequence
from typing import Any

import torch
import transformers


class PlainModel:
    """Pads to a batch's longest text. A prompted model's labels must be one token each."""

    def __init__(self, name: str, prompt: str | None = None, labels: Sequence[str] = ()) -> None:
        kind: Any = (
            transformers.AutoModelForCausalLM
            if prompt
            else transformers.AutoModelForSequenceClassification
        )
        self.network = kind.from_pretrained(name, dtype=torch.float32).eval()
        self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
        self._prompt = prompt
        self._answers = [self.tokenizer(f" {label}")["input_ids"][-1] for label in labels]

    @torch.inference_mode()
    def logits(self, texts: Sequence[Sequence[str]]) -> Any:
        options = {"padding": True, "return_tensors": "pt"}
        if not self._prompt:
            columns = map(list, zip(*texts, strict=True))
            return self.network(**self.tokenizer(*columns, truncation=True, **options)).logits
        prompts = [self._prompt.replace("{text}", text) for (text,) in texts]
        batch = self.tokenizer(prompts, padding_side="left", **options)
        return self.network(**batch, logits_to_keep=1).logits[:, -1, self._answers]
