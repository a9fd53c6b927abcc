import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jnlu.data.encoding import decode
from jnlu.data.tables import read_table
from jnlu.errors import DataError
from jnlu.tasks.loading import load_task
from tests.support import compose, pairs, write_rows

ROWS = [
    ["部屋は広くて、とても清潔でした。", "良い"],
    ['朝食が"冷めて"いた;残念,です。\n二度と行かない。', "悪い"],
    ["NA", "007"],
]


def as_csv(rows, delimiter=",", ending="\n"):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=ending).writerows(rows)
    return text.getvalue()


def read(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [[record.text("text"), record.text("label")] for record in read_table(path, ["text", "label"])]


CLEAN = [["text", "label"], *ROWS]
OBJECTS = [{"text": text, "label": label} for text, label in ROWS]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in OBJECTS)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *((f"{code}.csv", as_csv(CLEAN).encode(code)) for code in ("utf-8", "utf-8-sig", "cp932", "utf-16", "euc-jp")),
        ("crlf.csv", as_csv(CLEAN, ending="\r\n")),
        ("semicolon.csv", as_csv(CLEAN, ";")),
        ("tabs.txt", as_csv(CLEAN, "\t")),
        ("title.csv", as_csv([["口コミ一覧", ""], [], *CLEAN])),
        ("blank.csv", as_csv([*CLEAN[:2], [], ["", ""], *CLEAN[2:]])),
        ("typed.CSV", as_csv([[" Text ", "ＬＡＢＥＬ"], *ROWS])),
        ("lines.json", LINES),
        ("windows.jsonl", LINES.replace("\n", "\r\n\r\n").encode("utf-8-sig")),
        ("array.json", json.dumps(OBJECTS, indent=2)),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_file_as_people_save_it(name, content, tmp_path):
    assert read(tmp_path / name, content) == ROWS


@given(st.lists(st.text(st.sampled_from('犬がa \u2028\x85\n\t"\\,😀'), min_size=1).filter(str.strip), min_size=1))
def test_json_lines_keep_any_text(tmp_path_factory, texts):
    path = write_rows(tmp_path_factory.getbasetemp() / "any.jsonl", [{"text": text} for text in texts])
    assert [record.text("text") for record in read_table(path, ["text"])] == texts


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", LINES + '\n{"text": "切れ', "a.jsonl, line 5: not valid JSON"),
        ("a.jsonl", LINES + "3\n", "line 4: should be a JSON object"),
        ("a.jsonl", '{"txt": "a", "label": 1}', "line 1: there is no 'text'. Did you mean 'txt'"),
        ("a.jsonl", '{"text": ["a"], "label": 1}', "holds a list"),
        ("a.jsonl", '{"text": "\\ud800", "label": 1}', "surrogate"),
        ("a.jsonl", json.dumps({"text": "長い" * 50_001, "label": 1}), "the limit is 100,000"),
        ("a.csv", "text,label\na,1\n ,2\n", "line 3: 'text' is empty"),
        ("a.csv", "text,label\na,b,1\n", "line 2: 3 cells for 2 columns"),
        ("a.csv", 'text,label\n"a,1\nb,2\n', "line 2: .* quotes don't match"),
        ("a.csv", "text,lable\na,1\n", "no column 'label'. Did you mean 'lable'"),
        ("a.csv", "text,label,Label\na,1,2\n", "more than one column"),
        ("a.csv", "\n", "is empty"),
        ("a.csv", bytes(range(128, 256)) * 3, "isn't text"),
    ],
    ids=range(13),
)
def test_a_broken_file_names_its_place(name, content, message, tmp_path):
    with pytest.raises(DataError, match=message):
        read(tmp_path / name, content)


@pytest.mark.parametrize(
    ("task", "label", "message"),
    [
        ("jnli", "nuetral", "line 3: unknown label 'nuetral'. Did you mean 'neutral'"),
        ("jnli", None, "line 3: 'label' is empty"),
        ("jsts", "3,5", "line 3: 'label' is '3,5', which isn't a number"),
        ("jsts", float("inf"), "line 3: 'label' is 'inf', which isn't a number"),
    ],
)
def test_a_bad_label_names_its_line_and_is_not_remembered(task, label, message, tmp_path):
    rows = pairs(task, 4, 0)
    path = write_rows(tmp_path / "a.jsonl", [*rows[:2], rows[2] | {"label": label}])
    settings = compose(f"task={task}", f"task.files.train={path}").run.task
    with pytest.raises(DataError, match=message):
        load_task(settings, ["train"])
    write_rows(path, rows)
    assert load_task(settings, ["train"]).splits["train"].labels == [row["label"] for row in rows]


def test_jrte_has_no_header_and_holds_all_splits(tmp_path):
    lines = [("1", "良い", "train"), ("0", "普通", "train"), ("-1", "悪い", "train"), ("1", "最高", "dev")]
    path = tmp_path / "pn.tsv"
    path.write_text(
        "".join(f'p{n}\t{a}\t{b}\t{{"0": 3}}\t{c}\n' for n, (a, b, c) in enumerate(lines)), encoding="utf-8"
    )
    words = ["task=jrte", f"task.files.train={path}", f"task.files.dev={path}", "task.files.test=null"]
    splits = load_task(compose(*words).run.task).splits
    assert splits["train"].rows.to_dict() == {
        "id": ["p0", "p2"],
        "text": ["良い", "悪い"],
        "label": ["positive", "negative"],
    }
    assert (splits["train"].skipped, len(splits["dev"]), "test" in splits) == ({"label": 1}, 1, False)


def test_quotes_in_a_tsv_without_quoting_are_text(tmp_path):
    rows = [['"すごい宿だ', "a"], ['"おもてなし"が良い', "b"], ['テレビは32"', "a"]]
    assert read(tmp_path / "a.tsv", "".join("\t".join(row) + "\n" for row in [["text", "label"], *rows])) == rows
    assert read(tmp_path / "b.tsv", as_csv([["text", "label"], *rows], "\t")) == rows


@pytest.mark.parametrize("code", ["utf-8", "cp932"])
@pytest.mark.parametrize("text", ["ｻｲｺｰでした\n", "残念...。", "・安い。", "ありがとう(^_^)♪♪♪\n★★★★★\n(´・ω・`)"])
def test_short_and_playful_texts_are_decoded(text, code):
    assert decode(text.encode(code), "") == text


def test_valid_utf_8_is_read_as_that():
    assert decode("ｻｲｺｰ\n".encode(), "") == "ｻｲｺｰ\n"
