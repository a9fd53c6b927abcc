from collections import Counter, defaultdict

from hypothesis import given
from hypothesis import strategies as st

from jnlu.data.overlap import row_key
from jnlu.data.settings import HeldOut
from jnlu.data.splits import assign_splits


def test_rows_are_the_same_after_nfkc_without_spaces_and_in_either_order():
    assert row_key("ｶﾞｽ１ つ。", "犬\u3000が走る") == row_key("犬が走る", "ガス1つ。")
    assert len({row_key("犬", "猫が"), row_key("犬猫", "が"), row_key("犬猫が"), row_key("犬", "猫か")}) == 4


def test_each_class_gives_its_share():
    labels = ["a"] * 100 + ["b"] * 20
    marks = assign_splits([row_key(str(n)) for n in range(120)], labels, HeldOut(dev=0.1, test=0.2))
    expected = {("a", "train"): 70, ("a", "dev"): 10, ("a", "test"): 20, ("b", "train"): 14, ("b", "dev"): 2}
    assert Counter(zip(labels, marks, strict=True)) == expected | {("b", "test"): 4}


@given(st.lists(st.tuples(st.integers(0, 30), st.sampled_from("ab")), min_size=1))
def test_duplicates_stay_on_one_side(rows):
    keys = [row_key(str(text)) for text, _ in rows]
    sides = defaultdict(set)
    for key, mark in zip(
        keys, assign_splits(keys, [label for _, label in rows], HeldOut(dev=0.3, test=0.3)), strict=True
    ):
        sides[key].add(mark)
    assert all(len(own) == 1 for own in sides.values())
