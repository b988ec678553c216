"""Small copies of the first pictures that `write` made, which the run keeps for its report."""

import heapq
from base64 import b64encode
from io import BytesIO
from pathlib import Path

from PIL import Image

MOST_PICTURES = 24
LONGEST_SIDE = 96


def thumbnails(folder: str) -> dict[str, str]:
    """By file name, the first pictures of a folder, as PNG in base64."""
    first = heapq.nsmallest(MOST_PICTURES, Path(folder).iterdir())
    return {file.name: _thumbnail(file) for file in first}


def _thumbnail(file: Path) -> str:
    encoded = BytesIO()
    with Image.open(file) as picture:
        picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
        picture.save(encoded, "PNG")
    return b64encode(encoded.getvalue()).decode()
