"""The views of the slices, packed so that a page stays small. templates/views.js unpacks them.

Views share most of their lines, and the others differ mostly in their figures. A compressor sees
too little at a time to notice that, so each line is stored once, in sorted order, next to its like.
"""

import base64
import json
import zlib
from collections.abc import Sequence


def pack(views: Sequence[str]) -> str:
    """Base64 of deflated JSON: the distinct lines, and for each view the numbers of its lines."""
    split = [str(view).split("\n") for view in views]
    lines = sorted({line for view in split for line in view})
    numbers = {line: number for number, line in enumerate(lines)}
    content = {"lines": lines, "views": [[numbers[line] for line in view] for view in split]}
    return _deflated(json.dumps(content, separators=(",", ":")))


def size(view: str) -> int:
    """The bytes of a view that is packed alone. Among others it takes fewer."""
    return len(_deflated(view))


def _deflated(text: str) -> str:
    return base64.b64encode(zlib.compress(text.encode("utf-8", "backslashreplace"))).decode()
