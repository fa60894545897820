"""Builds the bundled WordNet tables from Debian's `wordnet-base` package.

    apt-get install wordnet-base
    python -m scripts.build_wordnet /usr/share/wordnet

A line is `lemma`, part of speech (n, v, a, r) and senses, separated by tabs. `|` separates the
senses, commonest first, and `,` the words of a sense, head word first. Phrases are left out.
The table of antonyms has the words of all opposed senses in place of the senses, and the table of
counts how often each sense was tagged in WordNet's concordances, up to the last that ever was.
The table of similar adjectives has, for each sense, the words of the senses "similar to" it.
The examples are the sentences that WordNet quotes in its glosses, one a line, and the rude words
those with a sense that it marks as obscene or insulting.
"""

import argparse
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from scripts.tables import TABLES, write

PARTS_OF_SPEECH = {"n": "noun", "v": "verb", "a": "adj", "r": "adv"}
RUDE_USAGES = {"07124340", "06718862", "06717170"}  # obscenity, ethnic slur, disparagement


def records(path: Path) -> Iterator[list[str]]:
    """The fields of each line after the licence, whose lines are indented."""
    lines = path.read_text(encoding="utf-8").splitlines()
    return (line.split() for line in lines if not line.startswith(" "))


def synsets(path: Path) -> dict[str, list[str]]:
    """Each synset's single words, less the position markers of adjectives, as in `galore(ip)`."""
    found = {}
    for offset, _, _, count, *rest in records(path):
        words = (re.sub(r"\(\w+\)$", "", word) for word in rest[: 2 * int(count, 16) : 2])
        found[offset] = [word for word in words if "_" not in word]
    return found


def senses(source: Path) -> Iterator[str]:
    for pos, suffix in PARTS_OF_SPEECH.items():
        words = synsets(source / f"data.{suffix}")
        for lemma, _, count, *rest in records(source / f"index.{suffix}"):
            groups = [words[offset] for offset in rest[-int(count) :]]
            if "_" not in lemma and any(len(group) > 1 for group in groups):
                yield f"{lemma}\t{pos}\t{'|'.join(','.join(group) for group in groups)}\n"


def similar(source: Path) -> Iterator[str]:
    words = synsets(source / "data.adj")
    near = {
        offset: [word for target in pointers(rest, "&") for word in words[target]]
        for offset, *rest in records(source / "data.adj")
    }
    for lemma, _, count, *rest in records(source / "index.adj"):
        groups = [near[offset] for offset in rest[-int(count) :]]
        if lemma.isalpha() and any(groups):
            yield f"{lemma}\t{'|'.join(','.join(group) for group in groups)}\n"


def rude(source: Path) -> Iterator[str]:
    found: set[str] = set()
    for suffix in PARTS_OF_SPEECH.values():
        words = synsets(source / f"data.{suffix}")
        for offset, *rest in records(source / f"data.{suffix}"):
            if RUDE_USAGES.intersection(pointers(rest, ";u")):
                found.update(map(str.lower, words[offset]))
    return (f"{word}\n" for word in sorted(found))


def pointers(fields: list[str], symbol: str) -> Iterator[str]:
    """The synsets that a line of data points to with this symbol."""
    return (after for mark, after in pairwise(fields[: fields.index("|")]) if mark == symbol)


def antonyms(source: Path) -> Iterator[str]:
    for pos, suffix in PARTS_OF_SPEECH.items():
        words = synsets(source / f"data.{suffix}")
        opposed: defaultdict[str, set[str]] = defaultdict(set)
        for offset, _, _, _, *rest in records(source / f"data.{suffix}"):
            for target in pointers(rest, "!"):
                for word in words[offset]:
                    opposed[word.lower()].update(map(str.lower, words.get(target, ())))
        for word, others in sorted(opposed.items()):
            if others := others - {word}:
                yield f"{word}\t{pos}\t{','.join(sorted(others))}\n"


def counts(source: Path) -> Iterator[str]:
    tagged: defaultdict[str, Counter[int]] = defaultdict(Counter)
    for key, sense, count in records(source / "cntlist.rev"):
        lemma, _, place = key.partition("%")
        if "_" not in lemma:  # a key's first digit is its part of speech; 5 is an adjective too
            tagged[f"{lemma}\t{'nvara'[int(place[0]) - 1]}"][int(sense)] += int(count)
    for entry, by_sense in sorted(tagged.items()):
        yield f"{entry}\t{','.join(str(by_sense[n + 1]) for n in range(max(by_sense)))}\n"


def examples(source: Path) -> Iterator[str]:
    found: set[str] = set()
    for suffix in PARTS_OF_SPEECH.values():
        for fields in records(source / f"data.{suffix}"):
            gloss = " ".join(fields[fields.index("|") :])
            found.update(quoted.strip() for quoted in re.findall(r'[;:] "([^"]+)"', gloss))
    return (f"{example}\n" for example in sorted(found) if " " in example)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="the folder that holds data.noun")
    source = parser.parse_args().source
    write("wordnet.tsv.gz", senses(source))
    write("antonyms.tsv.gz", antonyms(source))
    write("similar.tsv.gz", similar(source))
    write("rude.txt.gz", rude(source))
    write("sense_counts.tsv.gz", counts(source))
    write("examples.txt.gz", examples(source))
    lines = (source / "data.adv").read_text(encoding="utf-8").splitlines()
    notice = (re.sub(r"^ +\d+ ?", "", line).rstrip() for line in lines if line.startswith(" "))
    (TABLES / "wordnet.LICENSE").write_text("\n".join(notice) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
