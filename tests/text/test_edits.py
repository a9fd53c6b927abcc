import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jnlu.errors import DataError
from jnlu.text.edits import apply_edits, edits_between
from jnlu.text.homophones import Entry, Mistakes, by_reading, count_words, read_word_list
from jnlu.text.words import placed

TEXTS = st.text(st.sampled_from("機会械をが買う 　\n\r\0a。")) | st.text()


@pytest.mark.parametrize(
    ("changed", "edits"),
    [
        ("機械を買う。", [(0, 2, "機械")]),
        ("機械を飼う。", [(0, 2, "機械"), (3, 5, "飼う")]),
        ("木が買う。", [(0, 3, "木が")]),
        ("機会をも買う。", [(2, 3, "をも")]),
        ("機会を買う", [(5, 6, "")]),
    ],
)
def test_edits_cover_whole_words(changed, edits):
    assert edits_between("機会を買う。", changed) == edits


@given(TEXTS, TEXTS)
def test_edits_give_the_changed_text(text, changed):
    assert apply_edits(text, edits_between(text, changed)) == changed


@given(TEXTS)
def test_words_lie_where_they_are_said_to(text):
    assert all(text.replace("\0", " ").startswith(word.surface, start) for start, word in placed(text))


def test_common_words_take_the_place_of_rare_ones():
    counts = count_words(["機会を得る。"] * 16 + ["機械を得る。"] * 4 + ["器械を得る。", "斉藤と斎藤。"])
    counts[Entry("キカイ", "奇怪", "形状詞", "奇怪")] = 9
    assert by_reading(counts, 3)["キカイ"] == ["機会", "奇怪", "機械"]
    assert "サイトウ" not in by_reading(counts, 3)
    rng = random.Random(0)
    made = Counter(Mistakes(counts).make("この 器械は重い。", 0, rng) for _ in range(3000))
    # With the roots of the counts, and only nouns for a noun.
    assert set(made) == {"この 機会は重い。", "この 機械は重い。"}
    assert made["この 機会は重い。"] == pytest.approx(2000, rel=0.05)


def test_a_word_list(tmp_path):
    (tmp_path / "a.txt").write_text("嗜好\r\n\r\n試航、ｼｺｳ\r\n至幸\tしこう\r\n", encoding="cp932")
    assert sorted(by_reading(read_word_list(tmp_path / "a.txt"), 9)["シコウ"]) == sorted(["嗜好", "試航", "至幸"])
    (tmp_path / "a.txt").write_text("嗜好\n試行,shikou\n", encoding="utf-8")
    with pytest.raises(DataError, match="line 2"):
        read_word_list(tmp_path / "a.txt")
