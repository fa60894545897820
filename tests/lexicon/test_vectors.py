import gzip
from pathlib import Path

import numpy as np
import pytest

from robustkit import InputError
from robustkit.core.cache import cached
from robustkit.lexicon.counterfit import counter_fit
from robustkit.lexicon.vectors import read_vectors
from robustkit.lexicon.wordnet import are_antonyms

PLAIN = "good 1 0\nfine 0.8 0.6\nbad -2 0\n"
SAME = {
    "plain.txt": PLAIN.encode(),
    "fasttext.vec": b"3 2\n" + PLAIN.replace("\n", " \n").encode(),
    "windows.txt": ("\ufeff" + PLAIN.replace("\n", "\r\n\r\n")).encode(),
    "tabs.tsv": PLAIN.replace(" ", "\t").encode(),
    "cased.txt": (PLAIN + "Good 0 1\n. . . 1 1\n").encode(),
    "packed.txt.gz": gzip.compress(PLAIN.encode()),
}


@pytest.mark.parametrize("name", SAME)
def test_neighbours_come_by_cosine(name):
    Path(name).write_bytes(SAME[name])
    assert read_vectors(Path(name)).neighbours(["absent", "good"]) == [
        [],
        [("fine", pytest.approx(0.8)), ("bad", -1)],
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("good 1 0\nfine 1\n", "line 2: expected a word and 2 numbers"),
        ("good 1 0\nfine 1 0 3\n", "line 2"),
        ("good 1 0\nfine 1 nan\n", "line 2"),
        ("good 1,5 0,5\n", "line 1"),
        ("good,1,0\n", "line 1"),
        ("", "no vectors"),
    ],
)
def test_a_malformed_file_is_refused_with_its_line(content, message):
    Path("v.txt").write_text(content)
    with pytest.raises(InputError, match=message):
        read_vectors(Path("v.txt"))


def test_counter_fitting_moves_each_kind_of_pair_its_own_way():
    vectors = np.eye(8, dtype=np.float32)
    vectors[3] = 0.7 * vectors[2] + 0.71 * vectors[3]
    vectors[5] = 0.9 * vectors[4] + 0.43 * vectors[5]
    fitted = counter_fit(vectors, synonyms=np.array([[0, 1]]), antonyms=np.array([[2, 3]]))
    cosines = fitted @ fitted.T
    assert cosines[0, 1] > 0.9
    assert -0.2 < cosines[2, 3] <= 1e-6
    assert cosines[4, 5] == pytest.approx(0.9, abs=0.01)
    assert np.array_equal(fitted[6:], vectors[6:])


def test_antonyms_are_known_in_any_inflection():
    assert are_antonyms("loved", "hated")
    assert are_antonyms("best", "worst")
    assert not are_antonyms("loved", "adored")


def test_the_cache_builds_once_and_mends_damage(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("ROBUSTKIT_CACHE", str(tmp_path))
    builds = []

    def load():
        return cached("x", lambda: builds.append(1) or {"a": np.arange(500)})["a"].sum()

    assert (load(), load(), len(builds)) == (124_750, 124_750, 1)
    Path("x.npz").write_bytes(Path("x.npz").read_bytes()[:900])
    assert (load(), load(), len(builds)) == (124_750, 124_750, 2)
    assert "damaged" in capsys.readouterr().err
