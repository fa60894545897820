"""Builds the tables of look-alike letters from `confusables.txt` of Unicode's UTS #39.

    python -m scripts.build_confusables confusables.txt

A line is an ASCII letter, a tab, and the letters that Unicode lists as confusable with it. Letters
that NFKC maps to ASCII count as fonts, and are left out. The repair's table has every script that
runs from left to right. The attacks' table has only letters of the same case and of a script that
ordinary fonts cover, so that a reader never sees an empty box.
"""

import argparse
import re
import unicodedata
from pathlib import Path
from string import ascii_letters

from scripts.tables import TABLES, write

SCRIPTS = ("CYRILLIC", "GREEK", "ARMENIAN", "LATIN")
LAST_COMMON = 0x058F  # the end of the Armenian block
NOTICE = (
    "confusables.tsv.gz and all_confusables.tsv.gz are derived from confusables.txt of Unicode\n"
    "{}. The data is modified: it lists only letters that are confusable with an ASCII one.\n\n"
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("confusables", type=Path)
    source = parser.parse_args().confusables.read_text("utf-8-sig")
    prototypes = {
        chr(int(code, 16)): "".join(chr(int(each, 16)) for each in codes.split())
        for code, codes in re.findall(r"^(\w+) ;\t([\w ]+) ;", source, re.MULTILINE)
    }
    for name, find in (("confusables", look_alikes), ("all_confusables", all_look_alikes)):
        alike = {letter: find(letter, prototypes) for letter in ascii_letters}
        write(f"{name}.tsv.gz", (f"{one}\t{found}\n" for one, found in alike.items() if found))
    (version,) = re.findall(r"^# Version: (\S+)", source, re.MULTILINE)
    terms = (TABLES / "chinese_shapes.LICENSE").read_text().partition("\n\n")[2]
    (TABLES / "confusables.LICENSE").write_text(NOTICE.format(version) + terms)


def all_look_alikes(letter: str, prototypes: dict[str, str]) -> str:
    """Unicode gives `I` and `l` one prototype. A letter without case is taken for the capital."""
    found = (
        other
        for other, prototype in sorted(prototypes.items())
        if prototype == prototypes.get(letter, letter)
        and other.isalpha()
        and unicodedata.bidirectional(other) == "L"
        and not unicodedata.normalize("NFKC", other).isascii()
    )
    return "".join(other for other in found if letter != ("I" if other.islower() else "l"))


def look_alikes(letter: str, prototypes: dict[str, str]) -> str:
    found = (
        other
        for other in all_look_alikes(letter, prototypes)
        if ord(other) <= LAST_COMMON
        and unicodedata.category(other) == unicodedata.category(letter)
        and unicodedata.name(other).startswith(SCRIPTS)
    )
    return "".join(
        sorted(found, key=lambda other: SCRIPTS.index(unicodedata.name(other).split()[0]))
    )


if __name__ == "__main__":
    main()
