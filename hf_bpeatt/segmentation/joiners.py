"""Segmented text with `@@` joiners, as subword-nmt writes it and fairseq and Marian read it."""

import codecs
from collections.abc import Iterable
from itertools import pairwise

JOINER = "@@ "


def piece_texts(pieces: Iterable[bytes]) -> list[str]:
    """Decode pieces, joining the bytes of each character that the vocabulary lacks."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    return [text for piece in pieces if (text := decoder.decode(piece))]


def with_joiners(pieces: list[str]) -> str:
    """Text that `sed 's/@@ //g'` turns back into the pieces' own text.

    >>> with_joiners([" sand", "box", ",", " too"])
    ' sand@@ box@@ , too'
    """
    # Text that ends in @@ before a space would be taken for a joiner, so a joiner parts its two signs.
    parts = []
    for piece, following in pairwise([*pieces, " "]):
        if piece.endswith(" ") or following.startswith(" "):
            stem = piece.rstrip(" ")
            parts.append(stem[:-1] + JOINER + piece[len(stem) - 1 :] if stem.endswith("@@") else piece)
        else:
            parts.append(piece + JOINER)
    return "".join(parts)


def without_joiners(line: str) -> list[str]:
    """The pieces of a line, each with the space before it.

    >>> without_joiners("sand@@ box too")
    [' sand', 'box', ' too']
    """
    return [
        " " * (index > 0) + piece
        for run in f" {line}".split(JOINER)
        for index, piece in enumerate(run.split(" "))
        if index or piece
    ]
