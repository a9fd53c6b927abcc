"""The livedoor news corpus: one archive, with a folder of articles for each site."""

import re
import tarfile
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from jnlu.data.encoding import decode
from jnlu.data.records import MAX_CHARACTERS, Record
from jnlu.errors import DataError

# The sites' own names and house bylines, which give the label away.
SITE_NAMES = re.compile(
    r"独女通信|オフィスエムツー|IT\s*ライフハック|家電チャンネル|(livedoor\s*)?HOMME|MOVIE\s*ENTER|Peachy|"
    r"S-?MAX|エスマックス|Sports\s*Watch|トピックニュース",
    re.IGNORECASE,
)
# A longer line that names a site is prose, and loses only the name.
CREDIT_LENGTH = 80
# A line that this many articles share is a template. Counting it needs no labels.
TEMPLATE_ARTICLES = 5


def read_livedoor(archive: Path, drop_boilerplate: bool) -> list[Record]:
    articles = sorted(_articles(archive))
    if not articles:
        raise DataError(f"{archive} holds no articles. They should lie in it as text/<site>/<article>.txt")
    # The address and the time come first, then the title and the body.
    bodies = [[line.strip() for line in lines[3:] if line.strip()] for _, lines in articles]
    if drop_boilerplate:
        counts = Counter(line for body in set(map(tuple, bodies)) for line in set(body))
        bodies = [_without_boilerplate(body, counts) for body in bodies]
    return [
        Record(
            f"{archive}, {name}",
            {"id": name.stem, "label": name.parent.name, "title": "".join(lines[2:3]), "text": "\n".join(body)},
        )
        for (name, lines), body in zip(articles, bodies, strict=True)
    ]


def _without_boilerplate(body: list[str], counts: Counter[str]) -> list[str]:
    return [
        SITE_NAMES.sub("", line)
        for line in body
        if counts[line] < TEMPLATE_ARTICLES and not (len(line) <= CREDIT_LENGTH and SITE_NAMES.search(line))
    ]


def _articles(archive: Path) -> Iterator[tuple[PurePosixPath, list[str]]]:
    """Read in memory: nothing of the archive is ever written to disk."""
    try:
        with tarfile.open(archive) as tar:
            for member in tar:
                name = PurePosixPath(member.name)
                if name.is_absolute() or ".." in name.parts or member.issym() or member.islnk():
                    raise DataError(f"{archive} is refused: its entry '{member.name}' points outside its folder")
                is_article = name.suffix == ".txt" and name.name.startswith(f"{name.parent.name}-")
                if is_article and (file := tar.extractfile(member)):
                    if member.size > 4 * MAX_CHARACTERS:
                        raise DataError(f"{archive}, {name}: longer than the limit of {MAX_CHARACTERS:,} characters")
                    yield name, re.split(r"\r?\n", decode(file.read(), f"{archive}, {name}"))
    except (tarfile.TarError, EOFError, OSError, zlib.error) as error:
        raise DataError(f"{archive} is damaged, or isn't a tar archive") from error
