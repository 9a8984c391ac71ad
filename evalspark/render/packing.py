"""The views of the slices, packed so that a page stays small. templates/views.js unpacks them.

Views share most of their lines, and the others differ mostly in their figures. A compressor sees
too little at a time to notice that, so each line is stored once, in sorted order, next to its like.
"""

import base64
import json
import zlib
from collections.abc import Sequence

_BYTES_PER_NUMBER = 2


def pack(views: Sequence[str]) -> str:
    """Base64 of deflated JSON: the distinct lines, and for each view the numbers of its lines."""
    split = [str(view).split("\n") for view in views]
    lines = sorted({line for view in split for line in view})
    numbers = {line: number for number, line in enumerate(lines)}
    content = {"lines": lines, "views": [[numbers[line] for line in view] for view in split]}
    return _deflated(json.dumps(content, separators=(",", ":")))


def added_size(views: Sequence[str], known_lines: set[str]) -> int:
    """About the most bytes that these views add to a page. Their lines become known."""
    lines = [line for view in views for line in str(view).split("\n")]
    new_lines = sorted(set(lines) - known_lines)
    known_lines.update(new_lines)
    return len(_deflated("\n".join(new_lines))) + _BYTES_PER_NUMBER * len(lines)


def _deflated(text: str) -> str:
    return base64.b64encode(zlib.compress(text.encode("utf-8", "backslashreplace"))).decode()
