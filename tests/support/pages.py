"""The whole text of a page, whose views of slices are compressed."""

import base64
import json
import re
import zlib


def unpacked(page):
    def views(match):
        packed = json.loads(zlib.decompress(base64.b64decode(match[1])))
        return "\n".join(packed["lines"][line] for view in packed["views"] for line in view)

    return re.sub(r'<script type="text/plain" id="packed">(.*?)</script>', views, page)
