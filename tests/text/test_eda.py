import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jnlu.errors import DataError
from jnlu.text.eda import Eda, read_synonyms, sudachi_synonyms

ALL = ["replace", "insert", "swap", "delete"]
SYNONYMS = {"部屋": ["客室"], "満足": ["快適"]}


def variants(text, operations, rate=0.1):
    return set(Eda(operations, rate, SYNONYMS).variants(text, 200, random.Random(0)))


def test_each_operation():
    assert variants("部屋が広い。", ["replace"]) == {"客室が広い。"}
    assert variants("部屋が広い。", ["insert"]) == {"客室部屋が広い。", "部屋客室が広い。", "部屋が客室広い。"}
    assert variants("部屋が広い。", ["swap"]) == {"が部屋広い。", "広いが部屋。", "部屋広いが。"}
    assert variants("部屋が広い。", ["delete"]) == {"が広い。", "部屋広い。", "部屋が。"}
    assert variants("庭が広い。", ["replace"]) == {"庭が広い。"}
    assert variants("good room", ["swap"]) == {"room good"}


@pytest.mark.parametrize("negated", ["広くない", "良くありません", "好きではない", "眠れず", "不満足", "満足できない"])
def test_a_negation_stays_whole(negated):
    assert all(negated in variant for variant in variants(f"この部屋は朝も夜も{negated}。", ALL, rate=0.9))


@given(st.text())
def test_any_text_can_be_changed_and_keeps_a_word(text):
    (swapped,) = Eda(["swap"], 0.5, {}).variants(text, 1, random.Random(0))
    (shorter,) = Eda(["delete"], 1, {}).variants(text, 1, random.Random(0))
    assert Counter("".join(swapped.replace("\0", " ").split())) == Counter("".join(text.replace("\0", " ").split()))
    assert shorter or not text


def test_sudachis_synonyms_keep_the_part_of_speech():
    synonyms = sudachi_synonyms()
    assert "ムービー" in synonyms["映画"]
    assert "購買" in synonyms["購入"]
    assert "買う" not in synonyms["購入"]


def test_a_users_file(tmp_path):
    (tmp_path / "a.csv").write_text("部屋、客室\r\n\r\n部屋\tルーム,,\r\n", encoding="cp932")
    assert read_synonyms(tmp_path / "a.csv") == {"部屋": ["ルーム", "客室"], "客室": ["部屋"], "ルーム": ["部屋"]}
    (tmp_path / "a.csv").write_text("部屋,客室\n宿\n", encoding="utf-8")
    with pytest.raises(DataError, match="line 2"):
        read_synonyms(tmp_path / "a.csv")
