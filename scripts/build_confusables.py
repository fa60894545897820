"""Builds the table of look-alike letters from `confusables.txt` of Unicode's UTS #39.

    python -m scripts.build_confusables confusables.txt

A line is an ASCII letter, a tab, and the letters that Unicode lists as confusable with it. Only
letters of the same case and of a script that ordinary fonts cover are kept, so that a reader never
sees an empty box. Letters that NFKC maps to ASCII are left to the `font` kind of edit.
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
    "confusables.tsv.gz is derived from confusables.txt of Unicode {}. The data is modified:\n"
    "only some letters that are confusable with an ASCII letter are listed.\n\n"
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("confusables", type=Path)
    source = parser.parse_args().confusables.read_text("utf-8-sig")
    prototypes = {
        chr(int(code, 16)): "".join(chr(int(each, 16)) for each in codes.split())
        for code, codes in re.findall(r"^(\w+) ;\t([\w ]+) ;", source, re.MULTILINE)
    }
    alike = {letter: look_alikes(letter, prototypes) for letter in ascii_letters}
    write(
        "confusables.tsv.gz", (f"{letter}\t{found}\n" for letter, found in alike.items() if found)
    )
    (version,) = re.findall(r"^# Version: (\S+)", source, re.MULTILINE)
    terms = (TABLES / "chinese_shapes.LICENSE").read_text().partition("\n\n")[2]
    (TABLES / "confusables.LICENSE").write_text(NOTICE.format(version) + terms)


def look_alikes(letter: str, prototypes: dict[str, str]) -> str:
    found = (
        other
        for other, prototype in sorted(prototypes.items())
        if prototype == prototypes.get(letter, letter)
        and ord(other) <= LAST_COMMON
        and unicodedata.category(other) == unicodedata.category(letter)
        and unicodedata.name(other).startswith(SCRIPTS)
        and not unicodedata.normalize("NFKC", other).isascii()
    )
    return "".join(
        sorted(found, key=lambda other: SCRIPTS.index(unicodedata.name(other).split()[0]))
    )


if __name__ == "__main__":
    main()
