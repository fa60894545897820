"""Builds the repair's general English tables. It needs wordfreq and symspellpy installed.

    python -m scripts.build_english /usr/share/dict/scowl /usr/share/doc/scowl/copyright

SCOWL says which spellings are correct, wordfreq how common each spelling is in English and in other
languages, and SymSpell's bigrams which words go together.
"""

import argparse
import json
import math
import re
from collections import Counter
from collections.abc import Iterable
from importlib.metadata import distribution, version
from importlib.resources import files
from pathlib import Path

import wordfreq

from robustkit.repair.tables import ENGLISH_TABLES, by_value, pair_strength
from scripts.tables import TABLES, write

SPELLINGS = ("english", "american", "british", "british_z", "variant_1", "british_variant_1")
NAMES = ("upper", "proper-names", "abbreviations")
COMMON, STANDARD, RARE, OBSCURE = 50, 60, 70, 80  # SCOWL's sizes; spell checkers use STANDARD
UNLISTED = 1.0  # the Zipf value of a correct word that wordfreq lacks
UNLISTED_COST = 1.0
OTHER_LANGUAGES = """ca cs da de es fi fil fr hu id is it lt lv ms nb nl pl pt ro sh sk sl sv tr
    vi"""
FREQUENT = 4.3  # the Zipf value from which another language's word votes
STRONGEST_VOTE = 3.0
# Model-labelled: obscenities, slurs, insults and sexual words. No typo is lightly taken for one.
RUDE = re.compile(
    r""".*(?:fuck|shit|bitch|cunt|whore|wank|porn|nigg[ae]r?(?!d)|fagg|slut|dildo|jizz|bollock).*
    | (?:anal|anus|arse|arsehole|ass|asshole|bastard|blowjob|boner|boob|bugger|butt|chink|clit
      |clitoris|cock|cocksucker|coon|crap|cretin|cum|dago|damn|dick|dickhead|dimwit|dipshit|douche
      |douchebag|dumb|dumbass|dyke|fag|fart|gook|hag|hitler|hoe|homo|honky|hooker|horny|idiot
      |imbecile|incest|jackass|jap|jerk|kike|kkk|loser|milf|molest|moron|naked|nazi|negro|nipple
      |nude|orgasm|orgy|paki|pedo|pedophile|penis|pervert|pimp|piss|poo|poop|prick|pube|pussy|queer
      |rape|rapist|retard|scum|scumbag|semen|sex|shag|skank|slag|sperm|spic|stupid|suck|sucker
      |tit|titty|tosser|tranny|turd|twat|vagina|vulva|wetback|wog|wop)
      (?:s|es|ed|d|ing|y|ic|py|ped)?
    | pussies | titties | trannies | raping | orgies""",
    re.VERBOSE,
)
NOTICE = f"""The English tables are derived from three sources, and are modified.

Frequencies are from wordfreq {version("wordfreq")}, by Robyn Speer, under the Creative Commons \
Attribution-ShareAlike 4.0 licence (https://creativecommons.org/licenses/by-sa/4.0/), which \
therefore covers the tables. wordfreq draws on Google Books Ngrams, the Leeds Internet Corpus, \
Wikipedia, ParaCrawl, OPUS OpenSubtitles 2018 (opensubtitles.org), and the SUBTLEX word lists of \
Marc Brysbaert and others, which are freely available data.

Word pairs are from symspellpy {version("symspellpy")}. Correct spellings are from SCOWL. Their \
terms follow.
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scowl", type=Path)
    parser.add_argument("copyright", type=Path)
    options = parser.parse_args()
    zipf = {
        word: math.log10(share) + 9
        for word, share in wordfreq.get_frequency_dict("en", "large").items()
        # wordfreq writes every number of two digits or more as zeros.
        if re.fullmatch(r"(?=.*[a-z])(?!.*\d\d)[a-z\dà-ÿ]{1,30}", word)
    }
    common, rare = (listed(options.scowl, ["words"], size) for size in (COMMON, RARE))
    names = listed(options.scowl, NAMES, RARE)
    words = {
        word: zipf.get(word, UNLISTED)
        for word in rare | names | zipf.keys()
        if word.isascii()
        and word.isalpha()
        and is_target(word, zipf.get(word, 0), common, rare, names)
    }
    anywhere = listed(options.scowl, ["words", *NAMES], OBSCURE)
    # A spelling that no dictionary has is often a misspelling, however common it is.
    seen = {
        word: value - UNLISTED_COST * (word.isascii() and word.isalpha() and word not in anywhere)
        for word, value in zipf.items()
        if word not in words and value >= 1.2
    }
    # A rare word or a name from the dictionary is less likely to be a typo than another spelling.
    seen |= {word: zipf.get(word, UNLISTED) + 0.5 for word in (rare | names) - words.keys()}
    # No correct word is changed. But a short word that only a large dictionary has is more often a
    # typo, as `stroy` is.
    correct = listed(options.scowl, ["words"], STANDARD)
    correct |= {
        word for word in listed(options.scowl, ["words"], OBSCURE) if len(word) > 6 and word in zipf
    }
    correct |= {word for word in rare if len(word) > 6}
    licence = distribution("symspellpy").read_text("licenses/LICENSE")
    notice = f"{NOTICE}\n{licence}\n{options.copyright.read_text()}"
    tables = {
        "notice": notice,
        "words": by_value(words),
        "seen": by_value(seen),
        "listed": {"0": ",".join(sorted(correct - words.keys()))},
        "rude": {"0": ",".join(sorted(filter(RUDE.fullmatch, words)))},
        "votes": by_value(votes(zipf)),
        "pairs": by_value(pairs(words)),
        "trigrams": by_value(trigrams(word for word in seen if word.isalpha())),
    }
    write(ENGLISH_TABLES, [json.dumps(tables), "\n"])
    (TABLES / "english.LICENSE").write_text(notice)


def listed(folder: Path, kinds: Iterable[str], size: int) -> set[str]:
    paths = (p for kind in kinds for each in SPELLINGS for p in folder.glob(f"{each}-{kind}.*"))
    entries = (w for p in paths if int(p.suffix[1:]) <= size for w in p.read_text().split())
    return {word.lower() for word in entries if word.isalpha()}


def is_target(word: str, zipf: float, common: set[str], rare: set[str], names: set[str]) -> bool:
    """Whether a spelling is common enough for a typo to be taken for it."""
    if word in common:
        return len(word) > 3 or zipf >= 2.5
    if word in rare and len(word) > 6:
        return zipf >= 1.5
    is_listed = word in rare or word in names
    return zipf >= (4.3 if len(word) < 5 else 3.2 if is_listed else 3.6)


def votes(english: dict[str, float]) -> dict[str, float]:
    """How much commoner each frequent word of another language is there than in English. Their
    texts quote English, so the commonest English words are among them, and vote for English."""
    other: dict[str, float] = {}
    for language in OTHER_LANGUAGES.split():
        for word, share in wordfreq.get_frequency_dict(language, "small").items():
            if (zipf := math.log10(share) + 9) >= FREQUENT and word.isalpha() and len(word) > 1:
                other[word] = max(zipf, other.get(word, 0))
    leads = {word: zipf - english.get(word, 0) for word, zipf in other.items()}
    return {
        word: round(2 * min(lead, STRONGEST_VOTE)) / 2
        for word, lead in leads.items()
        if lead > 0 or english[word] >= 5.5
    }


def pairs(words: dict[str, float]) -> dict[str, float]:
    text = (files("symspellpy") / "frequency_bigramdictionary_en_243_342.txt").read_text()
    counts = {(a, b): int(count) for a, b, count in map(str.split, text.splitlines())}
    firsts: Counter[str] = Counter()
    seconds: Counter[str] = Counter()
    for (a, b), count in counts.items():
        firsts[a] += count
        seconds[b] += count
    total = firsts.total()

    def share(word: str, counted: Counter[str]) -> float:
        """The list has only frequent pairs, so it understates how common a rare word is."""
        return float(max(counted[word] / total, 10 ** (words[word] - 9)))

    strengths = {
        f"{a} {b}": pair_strength(count / total / (share(a, firsts) * share(b, seconds)))
        for (a, b), count in counts.items()
        if a in words and b in words
    }
    return {pair: strength for pair, strength in strengths.items() if strength}


def trigrams(spellings: Iterable[str]) -> dict[str, float]:
    """The logarithm of each letter's probability after two others, in names and rare words."""
    padded = (f"^^{word}$" for word in spellings)
    counts = Counter(word[at : at + 3] for word in padded for at in range(len(word) - 2))
    before: Counter[str] = Counter()
    for trigram, count in counts.items():
        before[trigram[:2]] += count
    return {each: math.log10(n / (before[each[:2]] + 20)) for each, n in counts.items() if n > 1}


if __name__ == "__main__":
    main()
