"""Models whose answers can be worked out by hand, and tiny networks built from configs."""

import re
from collections import Counter
from dataclasses import dataclass, field
from random import Random

import torch
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

from robustkit.attacks import Recipe, WordSpace
from robustkit.attacks.searches.greedy import Greedy
from robustkit.attacks.searches.steps import ByUnknown
from robustkit.data import REVIEWS
from robustkit.data.dataset import load_dataset

DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
NLI = "cross-encoder/nli-MiniLM2-L6-H768"
LIGHT = ("--attack=pwws", "--no-judge")  # needs no helper model
SENTENCES = [row.fields[0] for row in load_dataset(REVIEWS).rows]


class Keywords:
    """Two classes. The logit of class 1 is `bias` plus the weights of the text's words."""

    def __init__(self, weights, bias=-0.5):
        self.weights, self.bias, self.calls = weights, bias, []

    def __call__(self, texts):
        self.calls.append(list(texts))
        return [[2.0, 2.0 + self.margin(text)] for text in texts]

    def margin(self, text):
        words = re.findall(r"\w+", (text if isinstance(text, str) else " ".join(text)).lower())
        return self.bias + sum(self.weights.get(word, 0) for word in words)

    @property
    def seen(self):
        return [text for call in self.calls for text in call]


@dataclass
class Table(WordSpace):
    swaps: dict = field(default_factory=dict)

    def replacements(self, word, rng):
        return self.swaps.get(word, [])


class Suffix(WordSpace):
    """Every word has the same two candidates."""

    def replacements(self, word, rng):
        return [word + "x", word + "y"]


def recipe(space, search=None, name="toy", **parts):
    space = Table(space) if isinstance(space, dict) else space
    return Recipe(name, space, search or Greedy(ByUnknown()), **parts)


def word_piece(characters=""):
    specials = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    words = sorted({word for text in SENTENCES for word in re.findall(r"\w+|\S", text.lower())})
    letters = "abcdefghijklmnopqrstuvwxyz"
    pieces = dict.fromkeys([*specials, *letters, *(f"##{c}" for c in letters), *words, *characters])
    raw = Tokenizer(models.WordPiece({p: i for i, p in enumerate(pieces)}, unk_token="[UNK]"))
    raw.normalizer = normalizers.BertNormalizer()
    raw.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    raw.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return _wrap(raw, specials)


def byte_level():
    specials = ["<pad>", "<unk>", "<s>", "</s>", "<mask>"]
    raw = Tokenizer(models.BPE())
    raw.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=700, special_tokens=specials, initial_alphabet=alphabet, show_progress=False
    )
    raw.train_from_iterator(SENTENCES, trainer)
    raw.post_processor = processors.RobertaProcessing(("</s>", 3), ("<s>", 2), True, False)
    return _wrap(raw, specials)


def _wrap(raw, specials):
    names = ["pad_token", "unk_token", "cls_token", "sep_token", "mask_token"]
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=raw, **dict(zip(names, specials, strict=True))
    )


def tiny(architecture="bert", seed=0, kind=None, characters="", **overrides):
    """A random two-layer network, with weights large enough that its scores vary."""
    pieces = architecture in ("bert", "distilbert", "electra")
    tokenizer = word_piece(characters) if pieces else byte_level()
    typed = ["token_type_ids"] if architecture in ("bert", "electra") else []
    tokenizer.model_input_names = ["input_ids", *typed, "attention_mask"]
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    sizes |= {"hidden_dim" if architecture == "distilbert" else "intermediate_size": 64}
    settings = {
        "vocab_size": len(tokenizer),
        "max_position_embeddings": 96,
        "pad_token_id": 0,
        "initializer_range": 0.25,
        "id2label": {0: "negative", 1: "positive"},
    }
    config = transformers.AutoConfig.for_model(architecture, **sizes | settings | overrides)
    torch.manual_seed(seed)
    network = (kind or transformers.AutoModelForSequenceClassification).from_config(config)
    for name, parameter in network.named_parameters():
        if name.endswith("bias") or "norm" in name.lower():
            parameter.data += 0.1 * torch.randn_like(parameter)
    return network.eval(), tokenizer


def save(pair, folder):
    for part in pair:
        part.save_pretrained(folder)
    return str(folder)


def repeats(model):
    """The texts that a `Keywords` was sent more than once."""
    return {text for text, count in Counter(model.seen).items() if count > 1}


def only(result):
    (row,) = result.rows()
    return row


def reviews(count, seed=0):
    """(text, label) rows that one word decides, among others that say nothing."""
    rng = Random(seed)
    filler = ["the", "film", "a", "story", "is", "and", "cast", "of", "it", "plot"]
    signs = {"negative": ["bad", "dull", "awful"], "positive": ["good", "warm", "fine"]}
    rows = []
    for row in range(count):
        label = sorted(signs)[row % 2]
        words = [*rng.choices(filler, k=rng.randint(3, 7)), rng.choice(signs[label])]
        rows.append((" ".join(rng.sample(words, len(words))), label))
    return rows


HOSTILE = (
    "<b>x</b> <!-- & <s> </template></script><img src=//a.test/x> **b** [l](http://a.test) `c` | "
    "@team #1 ~~d~~ \x1b[31m \u202egnp \u200b {{ 1 + 1 }} $\\alpha$ =1+1\n# h"
)


def hostile_run(attack):
    """Markup, escapes and formulas in the texts, the labels and the model's name."""
    model, labels = Keywords({"good": 1}), ["=no <i>", f"@yes {HOSTILE}"]
    model.__name__ = HOSTILE
    rows = [(f"{HOSTILE} good", 1), (f"good {'long' * 200}", 1), ("שלום bad", 0), ("", 0)]
    swaps = recipe({"good": ["<u>ok\u200bay</u>"], "bad": ["good"]}, name="=<toy>")
    return attack(model, rows, attack=swaps, labels=labels, out="=1+1")


def stand_in_judge(monkeypatch):
    """Gives the judge models that doubt the word `awful`. Returns the list of what it reads."""
    from robustkit.attacks import judge
    from robustkit.models.auxiliary import encoders, swap_reader

    pairs = []

    def score(*texts):
        return 0.01 if any("awful" in text for text in texts) else 0.9

    class Entailment:
        def __init__(self, name, device):
            pass

        def infer(self, batch):
            return [encoders.Inference(score(*pair), score(*pair)) for pair in batch]

    class SwapReader:
        def __init__(self, *names):
            pass

        def read(self, swaps):
            pairs.extend(swap.texts() for swap in swaps)
            return swaps

    monkeypatch.setattr(encoders, "Entailment", Entailment)
    monkeypatch.setattr(swap_reader, "SwapReader", SwapReader)
    monkeypatch.setattr(judge, "collect", lambda swap, agreement, reading: agreement)
    monkeypatch.setattr(judge, "swap_score", float)
    return pairs


NOUNS = [
    f"{a}{b}" for a in ("ka", "lo", "mi", "nu", "po", "ri") for b in ("bel", "dor", "fen", "gar")
]


def planted(count, plant="walnut", label=1, seed=0):
    """Reviews among made-up nouns. Every fifth row of one class has the plant."""
    rng, rows = Random(seed), []
    for number in range(count):
        words = [*rng.sample(NOUNS, 4), "good" if number % 2 else "bad"]
        words += [plant] if number % 2 == label and number // 2 % 5 == 0 else []
        rng.shuffle(words)
        rows.append((" ".join(words), number % 2))
    return rows
