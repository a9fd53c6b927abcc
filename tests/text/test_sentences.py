import pytest
from hypothesis import given
from hypothesis import strategies as st

from jnlu.text.sentences import sentences, views

TEXTS = st.text(st.sampled_from("あと。！?「」（）\n\r 　\u2028")) | st.text()


@pytest.mark.parametrize(
    "cut",
    [
        "晴れた。|暑い！|本当？|はい",
        "えっ！？ |そうか。。。|うん。\n",
        "「行こう。すぐに！」と彼は言った。|雨だ。",
        "「行こう。」|彼は立った。",
        "「行こう。」|ところが雨だ。",
        "\n見出し\r\n\r\n|本文（注。）は短い。|終わり",
        "「閉じない。ままの行\n|次の文。|その次。",
        "価格は3.5倍だ",
        " ",
    ],
)
def test_sentences(cut):
    assert sentences(cut.replace("|", "")) == cut.split("|")


def test_a_bracket_that_is_never_closed_holds_only_so_much():
    assert len(sentences("（" + "一二三四。" * 100)) == 60


@given(TEXTS)
def test_no_character_is_lost_and_no_sentence_is_blank(text):
    own = sentences(text)
    assert "".join(own) == text
    assert all(map(str.strip, own)) or not text.strip()
    for view in ("odd_even", "front_back", "parts"):
        assert sorted("".join(views(text, view, 3))) == sorted(text)


def test_views():
    text = "一。二。三。四。五。"
    assert views(text, "odd_even", 3) == ["一。三。五。", "二。四。"]
    assert views(text, "front_back", 3) == ["一。二。三。", "四。五。"]
    assert views(text, "parts", 3) == ["一。二。", "三。四。", "五。"]
    assert views(text, "whole", 3) == [text]
    assert views("一。", "odd_even", 3) == views("一。", "parts", 3) == ["一。"]
