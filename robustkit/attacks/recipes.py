"""The named attacks. `--set NAME.KEY=VALUE` changes each one's parameters.

`docs/attacks.md` says where each departs from its paper, and why.
"""

from collections.abc import Callable
from string import ascii_lowercase
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from robustkit.attacks.constraints import (
    Cap,
    KeepPayload,
    KeepStopWords,
    MaxDistance,
    NoAntonyms,
    SamePartOfSpeech,
    SentenceSimilarity,
)
from robustkit.attacks.engine.recipe import Recipe
from robustkit.attacks.parts import CORPUS_WORDS, ENCODER, MASKED_LM, REWRITER
from robustkit.attacks.searches.append import GoodWords
from robustkit.attacks.searches.cascade import Cascade
from robustkit.attacks.searches.cascade.state import BUDGET
from robustkit.attacks.searches.greedy import Charmer, Geometry, Greedy, Sequential, Stage
from robustkit.attacks.searches.paraphrase import INSTRUCTIONS, Paraphrases
from robustkit.attacks.searches.randomized import Genetic, HardLabel
from robustkit.attacks.searches.semattack import Anchor, EmbeddingDescent
from robustkit.attacks.searches.steps import ByDeletion, ByGradient, ByUnknown, ByWeightedSaliency
from robustkit.attacks.searches.transforms import EachObfuscation
from robustkit.attacks.spaces.base import Union
from robustkit.attacks.spaces.context import ContextWords, MaskedWords
from robustkit.attacks.spaces.kinds import GENERATED, KIND_PLUGINS, UsualForms
from robustkit.attacks.spaces.synonyms import Knowledge, Neighbours, WordNet
from robustkit.attacks.spaces.typos import EveryTypo, HomoglyphSwap, InnerTypos, RandomTypos, Typos
from robustkit.attacks.textattack import PREFIX, require_textattack
from robustkit.attacks.tricks.draw import CLASSES, Classes
from robustkit.attacks.tricks.search import DRAWS, SEARCH_QUERIES, Tricks
from robustkit.core.errors import InputError, unknown
from robustkit.core.registry import Registry
from robustkit.models.options import is_url
from robustkit.runs.settings import split_names
from robustkit.text.kinds import KINDS

Count = Annotated[int, Field(ge=1, le=100)]
Cosine = Annotated[float, Field(ge=-1, le=1)]
Share = Annotated[float, Field(gt=0, le=1)]
Spaces = Annotated[
    tuple[Literal["typo", "knowledge", "context"], ...],
    BeforeValidator(split_names),
    Field(min_length=1),
]
_PADDINGS = ("padding", "overflow")
_TRICKS = ("homoglyph", "zero-width", "bidi", "case", "leetspeak", "keyboard", "spacing")
Names = Annotated[tuple[str, ...], BeforeValidator(split_names), Field(min_length=1)]


ATTACKS: Registry[Callable[..., Recipe]] = Registry(
    "attack",
    "robustkit.attacks",
    {
        "standard": f"{__name__}:standard",
        "pwws": f"{__name__}:pwws",
        "semattack": f"{__name__}:semattack",
        "geometry": f"{__name__}:geometry",
        "textfooler": f"{__name__}:textfooler",
        "bert-attack": f"{__name__}:bert_attack",
        "bae": f"{__name__}:bae",
        "a2t": f"{__name__}:a2t",
        "genetic": f"{__name__}:genetic",
        "hard-label": f"{__name__}:hard_label",
        "textbugger": f"{__name__}:textbugger",
        "deepwordbug": f"{__name__}:deepwordbug",
        "charmer": f"{__name__}:charmer",
        "tricks": f"{__name__}:tricks",
        "transforms": f"{__name__}:transforms",
        "append": f"{__name__}:append",
        "trigger": "robustkit.attacks.trigger:trigger",
        "paraphrase": f"{__name__}:paraphrase",
    },
    makes=(Recipe,),
)


def standard(prove: bool = True) -> Recipe:
    """The default. Gradient, greedy, beam and exhaustive search in turn, within the --threat."""
    return Recipe("standard", None, Cascade(prove), budget=BUDGET)


def tricks(draws: PositiveInt = DRAWS, classes: Classes = CLASSES) -> Recipe:
    """What a person tries on a filter: disguises drawn from classes, and text around the row."""
    search = Tricks(draws, classes)
    return Recipe("tricks", None, search, [KeepPayload()], budget=draws + SEARCH_QUERIES)


def transforms(kinds: Names | None = None) -> Recipe:
    """Invisible characters, case, leetspeak, typos, spacing and padding; hidden text apart."""
    every = (*GENERATED, *_PADDINGS, *(name for name in kinds or () if name in KIND_PLUGINS))
    if strange := [name for name in kinds or () if name not in every]:
        raise unknown("value for --set transforms.kinds:", strange[0], [*every, *KIND_PLUGINS])
    counted = tuple(name for name in dict.fromkeys(every) if name in (kinds or _TRICKS + _PADDINGS))
    apart = () if kinds else tuple(name for name in GENERATED if KINDS[name].reader == "model")
    space = UsualForms(counted) if {*counted} - {*_PADDINGS} else None
    search = EachObfuscation(counted, apart)
    return Recipe("transforms", space, search, [KeepPayload()])


def append(
    words: Count = 20, candidates: PositiveInt = 200, instructions: bool | None = None
) -> Recipe:
    """Neutral words that the model takes for signs of another class (Lowd and Meek, 2005)."""
    return Recipe("append", None, GoodWords(words, candidates, instructions), [KeepPayload()])


def paraphrase(
    model: str = REWRITER,
    rewrites: Annotated[int, Field(ge=1, le=len(INSTRUCTIONS))] = len(INSTRUCTIONS),
    sentences: Count = 4,
    api_model: str | None = None,
    api_key_env: str | None = None,
) -> Recipe:
    """Sentences rewritten by an instruction model or a chat server, if the judge accepts them."""
    if not is_url(model) and (api_model or api_key_env):
        raise InputError("paraphrase.api_model and api_key_env need a URL as paraphrase.model.")
    search = Paraphrases(model, rewrites, sentences, api_model, api_key_env)
    return Recipe("paraphrase", None, search, [KeepPayload()])


def pwws(shortlist: PositiveInt = 3) -> Recipe:
    """WordNet synonyms, in order of weighted saliency (Ren et al., 2019)."""
    inflected = Stage(Greedy(ByWeightedSaliency(), passes=(shortlist,)), kinds=("synonym",))
    everything = Stage(Greedy(ByWeightedSaliency(), passes=(shortlist, None)))
    return Recipe("pwws", WordNet(), Sequential([inflected, everything]), [KeepStopWords()])


def semattack(
    spaces: Spaces = ("typo", "knowledge", "context"),
    edit_rate: Share = 0.4,
    steps: PositiveInt = 100,
    texts: PositiveInt = 10,
    rate: PositiveFloat = 0.1,
    weight: PositiveFloat = 1e4,
    anchor: Anchor = "projected",
    early_stop: bool = True,
    neighbours: PositiveInt = 700,
    votes: Count = 8,
    bert: str | None = None,
    corpus_words: NonNegativeInt = CORPUS_WORDS,
) -> Recipe:
    """Typos, synonyms and contextual neighbours, chosen in embedding space (Wang et al., 2022)."""
    every = {
        "context": (ContextWords(neighbours, votes, bert, corpus_words), ("context",)),
        "knowledge": (Knowledge(), ("synonym",)),
        "typo": (Typos(), ("typo", "sound", "shape")),
    }
    chosen = [every[name] for name in every if name in spaces]
    descent = EmbeddingDescent(steps, texts, rate, weight, anchor, early_stop)
    # A descent can lose its way among many candidates, so each space alone gets a turn too.
    alone = [Stage(descent, kinds) for _, kinds in chosen] if len(chosen) > 1 else []
    space, constraints = Union([space for space, _ in chosen]), [KeepStopWords(), NoAntonyms()]
    return Recipe(
        "semattack", space, Sequential([Stage(descent), *alone]), constraints, Cap(edit_rate)
    )


def geometry(
    space: Literal["vectors", "masked"] = "vectors",
    candidates: Count = 25,
    masked_lm: str = MASKED_LM,
) -> Recipe:
    """Word swaps that move the text toward the decision boundary (Meng et al., 2020 and 2022)."""
    words = (
        Neighbours(candidates, 0.5)
        if space == "vectors"
        else MaskedWords(candidates, False, masked_lm)
    )
    return Recipe("geometry", words, Geometry(visits=Cap(0.4, 50)), [KeepStopWords()])


def textfooler(
    candidates: Count = 50, similarity: Cosine = 0.878, encoder: str = ENCODER
) -> Recipe:
    """Embedding neighbours that keep the sentence similar (Jin et al., 2020)."""
    similar = SentenceSimilarity(similarity, window=15, each_alone=True, encoder=encoder)
    constraints = [KeepStopWords(), SamePartOfSpeech(loose=True), similar]
    return Recipe(
        "textfooler",
        Neighbours(candidates, 0.5),
        Greedy(ByDeletion(), closest=similar),
        constraints,
    )


def bert_attack(
    candidates: Count = 48,
    similarity: Cosine = 0.2,
    masked_lm: str = MASKED_LM,
    encoder: str = ENCODER,
) -> Recipe:
    """A masked language model's predictions for each word, without masking it (Li et al., 2020)."""
    similar = SentenceSimilarity(similarity, encoder=encoder, flips_only=True)
    words = MaskedWords(candidates, mask=False, model=masked_lm)
    constraints = [KeepStopWords(), NoAntonyms(), similar]
    return Recipe("bert-attack", words, Greedy(ByUnknown(), closest=similar), constraints, Cap(0.4))


def bae(
    candidates: Count = 50,
    similarity: Cosine = 0.936,
    masked_lm: str = MASKED_LM,
    encoder: str = ENCODER,
) -> Recipe:
    """A masked language model's predictions for each masked word (Garg and Ramakrishnan, 2020)."""
    similar = SentenceSimilarity(similarity, window=15, encoder=encoder)
    constraints = [KeepStopWords(), SamePartOfSpeech(loose=True), similar]
    words = MaskedWords(candidates, mask=True, model=masked_lm)
    return Recipe("bae", words, Greedy(ByDeletion(), closest=similar), constraints)


def a2t(candidates: Count = 20, similarity: Cosine = 0.9, encoder: str = ENCODER) -> Recipe:
    """A few close embedding neighbours, with words ranked by one gradient (Yoo and Qi, 2021)."""
    similar = SentenceSimilarity(similarity, encoder=encoder)
    search = Greedy(ByGradient(mean=True), closest=similar)
    constraints = [KeepStopWords(), SamePartOfSpeech(loose=False), similar]
    return Recipe("a2t", Neighbours(candidates, 0.8), search, constraints, Cap(0.1, least=4))


def genetic(
    candidates: Count = 8, population: PositiveInt = 60, generations: PositiveInt = 20
) -> Recipe:
    """A genetic algorithm over word swaps (Alzantot et al., 2018)."""
    search = Genetic(population, generations)
    return Recipe("genetic", Neighbours(candidates, 0.5), search, [KeepStopWords()], Cap(0.2))


def hard_label(
    candidates: Count = 50, draws: PositiveInt = 400, redraws: PositiveInt = 40
) -> Recipe:
    """Random swaps until the label flips, which are then minimized (Maheshwary et al., 2021)."""
    constraints = [KeepStopWords(), SamePartOfSpeech(loose=True)]
    return Recipe("hard-label", Neighbours(candidates, 0.5), HardLabel(draws, redraws), constraints)


def textbugger(similarity: Cosine = 0.809, encoder: str = ENCODER) -> Recipe:
    """Typos, homoglyphs and a few embedding neighbours (Li et al., 2019)."""
    similar = SentenceSimilarity(similarity, encoder=encoder)
    bugs = Union([InnerTypos(), HomoglyphSwap(), Neighbours(5)])
    return Recipe(
        "textbugger", bugs, Greedy(ByDeletion(), closest=similar), [KeepStopWords(), similar]
    )


def deepwordbug(max_distance: PositiveInt = 30) -> Recipe:
    """One typo in each of the words that matter most (Gao et al., 2018)."""
    constraints = [KeepStopWords(), MaxDistance(max_distance)]
    return Recipe("deepwordbug", RandomTypos(), Greedy(ByUnknown()), constraints)


def charmer(
    words: PositiveInt = 2,
    sites: PositiveInt = 2,
    rounds: PositiveInt = 10,
    alphabet: str = ascii_lowercase + " ",
) -> Recipe:
    """The best typo at the most sensitive places, round by round (Abad Rocamora et al., 2024)."""
    typos = EveryTypo(alphabet)
    return Recipe("charmer", typos, Charmer(typos, words, sites, rounds), [MaxDistance(rounds)])


def textattack_recipe(name: str) -> Recipe:
    """Wrap one of TextAttack's recipes, such as `textattack:pwws`, to run under our referee."""
    require_textattack(name)
    from robustkit.attacks.textattack.bridge import TextAttackSearch

    return Recipe(name, None, TextAttackSearch(name.removeprefix(PREFIX)))
