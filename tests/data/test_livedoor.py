import io
import tarfile

import pytest

from jnlu.data.livedoor import read_livedoor
from jnlu.errors import DataError

LONG = "長い本文" * 25


def archive(path, files):
    with tarfile.open(path, "w:gz") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            tar.addfile(member, io.BytesIO(text.encode()))
    return path


def articles():
    body = "本文その{0}です。\n\n■関連リンク\n・エスマックス（S-MAX）の{0}\n{1}{0}とS-MAXは伝える。\n"
    files = {f"text/smax/smax-{n}.txt": "http://a\n2012\n題名\n" + body.format(n, LONG) for n in range(6)}
    return files | {"text/smax/LICENSE.txt": "licence", "text/README.txt": "readme"}


def test_boilerplate_is_removed_unless_asked_for(tmp_path):
    path = archive(tmp_path / "a.tar.gz", articles())
    records = read_livedoor(path, drop_boilerplate=True)
    assert len(records) == 6
    assert records[0].values == {
        "id": "smax-0",
        "label": "smax",
        "title": "題名",
        "text": f"本文その0です。\n{LONG}0とは伝える。",
    }
    assert "■関連リンク\n・エスマックス" in read_livedoor(path, drop_boilerplate=False)[0].values["text"]


@pytest.mark.parametrize("name", ["../outside.txt", "text/../../outside.txt", "{folder}/outside.txt"])
def test_a_path_outside_the_archives_folder_is_refused(name, tmp_path):
    (tmp_path / "inner").mkdir()
    path = archive(tmp_path / "inner/a.tar.gz", articles() | {name.format(folder=tmp_path): "x"})
    with pytest.raises(DataError, match="points outside"):
        read_livedoor(path, drop_boilerplate=True)
    assert [file for file in tmp_path.rglob("*") if file.is_file()] == [path]


def test_a_cut_archive_is_refused(tmp_path):
    path = archive(tmp_path / "a.tar.gz", articles())
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(DataError, match="damaged"):
        read_livedoor(path, drop_boilerplate=True)
