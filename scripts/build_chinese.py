"""Builds the bundled Chinese tables from Debian's `unicode-data` and conda-forge's `nltk_data`.

    python -m scripts.build_chinese /usr/share/unicode nltk_data/corpora/omw-1.4/cow

A line of shapes is a character, a tab, and the characters that look most like it. A line of
synonyms is a word, a tab, and its synonyms with commas, commonest first.
"""

import argparse
import bz2
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import regex
from rapidfuzz.distance import Indel

from robustkit.lexicon.chinese import everyday_characters
from robustkit.text.languages import chinese_frequency
from scripts.tables import TABLES, write

LOOK_ALIKES = 5
LIKENESS = 0.8
NOTICE = (
    "chinese_shapes.tsv.gz is derived from the Unihan database of Unicode 15.0. The data is\n"
    "modified: only characters whose codes are alike are listed, and the codes are left out.\n\n"
)


def unihan(source: Path) -> dict[str, dict[str, str]]:
    properties: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for name in ("DictionaryLikeData", "IRGSources"):
        with bz2.open(source / f"Unihan_{name}.txt.bz2", "rt", encoding="utf-8") as file:
            for line in (line for line in file if line.startswith("U+")):
                code, key, value = line.rstrip().split("\t")
                properties[chr(int(code[2:], 16))][key] = value.split()[0]
    return properties


def likeness(a: dict[str, str], b: dict[str, str]) -> float:
    """Cangjie codes spell a character's parts, and four-corner codes its outline."""
    parts = Indel.normalized_similarity(a["kCangjie"], b["kCangjie"])
    corners = zip(a.get("kFourCornerCode", "")[:4], b.get("kFourCornerCode", "")[:4], strict=False)
    strokes = abs(int(a["kTotalStrokes"]) - int(b["kTotalStrokes"]))
    same_core = "kPhonetic" in a and a["kPhonetic"] == b.get("kPhonetic")
    return parts + 0.12 * sum(x == y for x, y in corners) + 0.2 * same_core - 0.09 * strokes


def shapes(source: Path) -> Iterator[str]:
    known = unihan(source)
    common = [character for character in everyday_characters() if "kCangjie" in known[character]]
    for character in sorted(common):
        scores = {c: likeness(known[character], known[c]) for c in common if c != character}
        best = sorted(scores, key=scores.__getitem__, reverse=True)[:LOOK_ALIKES]
        if alike := "".join(other for other in best if scores[other] >= LIKENESS):
            yield f"{character}\t{alike}\n"


def synonyms(source: Path) -> Iterator[str]:
    """Of words that jieba knows. A `+` marks off a particle, which jieba takes as another word."""
    members: defaultdict[str, set[str]] = defaultdict(set)
    senses: defaultdict[str, list[str]] = defaultdict(list)
    for line in (source / "wn-data-cmn.tab").read_text(encoding="utf-8").splitlines()[1:]:
        synset, _, lemma = line.split("\t")
        word = lemma.partition("+")[0].strip()
        if regex.fullmatch(r"\p{Han}+", word) and chinese_frequency(word):
            members[synset].add(word)
            senses[word].append(synset)
    for word, synsets in sorted(senses.items()):
        ((pos, _),) = Counter(synset[-1] for synset in synsets).most_common(1)
        others = {other for s in synsets if s.endswith(pos) for other in members[s]} - {word}
        if others:
            yield f"{word}\t{','.join(sorted(others, key=lambda w: (-chinese_frequency(w), w)))}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("unicode", type=Path, help="the folder that holds the Unihan files")
    parser.add_argument("wordnet", type=Path, help="the folder that holds wn-data-cmn.tab")
    options = parser.parse_args()
    write("chinese_shapes.tsv.gz", shapes(options.unicode))
    write("chinese_wordnet.tsv.gz", synonyms(options.wordnet))
    terms = (options.unicode.parent / "doc/unicode-data/copyright").read_text(encoding="utf-8")
    licence = terms[terms.index("COPYRIGHT AND PERMISSION NOTICE") :].rstrip()
    (TABLES / "chinese_shapes.LICENSE").write_text(f"{NOTICE}{licence}\n", encoding="utf-8")
    (TABLES / "chinese_wordnet.LICENSE").write_bytes((options.wordnet / "LICENSE").read_bytes())


if __name__ == "__main__":
    main()
