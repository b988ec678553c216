"""Write the bundled synthetic data sets: `python scripts/make_example_data.py`."""

import gzip
import random
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

DATA = Path(__file__).parent.parent / "conf" / "data"

CITIES = ["paris", "rome", "oslo", "lima", "cairo", "new york", "san diego", "new delhi", "york"]
DAYS = ["monday", "tuesday", "friday", "sunday", "today", "tomorrow"]
OPENINGS = ["i want to fly", "show me trains", "book a ticket", "is there a bus"]
PHRASES = {
    "origin": (["from", "leaving"], CITIES),
    "destination": (["to", "arriving in"], CITIES),
    "stop": (["via", "with a stop in"], CITIES),
    "day": (["on", "leaving"], DAYS),
}
TAGS = ["other", *PHRASES]

SMALL = [
    "", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven",
    "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen",
]  # fmt: skip
TENS = ["", "", "twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]

SIDE = 16


def digit_rows() -> Iterator[list[str]]:
    for line in (DATA / "digits.csv").read_text().splitlines()[1:]:
        *pixels, digit = line.split(",")
        rows = ["|row " + " ".join(pixels[start : start + 8]) for start in range(0, 64, 8)]
        yield [f"{rows[0]} |digit {digit}:1", *rows[1:]]


def trips(draw: random.Random) -> Iterator[list[str]]:
    """A city's tag depends on the words before it, so a tagger needs a memory."""
    texts = OPENINGS + [text for cues, values in PHRASES.values() for text in cues + values]
    vocabulary = sorted({word for text in texts for word in text.split()})
    for _ in range(1000):
        parts = [(draw.choice(OPENINGS), "other")]
        for tag in draw.sample(list(PHRASES), draw.randint(1, 4)):
            cues, values = PHRASES[tag]
            parts += [(draw.choice(cues), "other"), (draw.choice(values), tag)]
        yield [
            f"|word {vocabulary.index(word)}:1 |tag {TAGS.index(tag)}:1 |# {word} {tag}"
            for text, tag in parts
            for word in text.split()
        ]


def reversals(draw: random.Random) -> Iterator[list[str]]:
    """The target is the source backwards, then symbol 10 for the end."""
    for _ in range(2000):
        source = [draw.randrange(10) for _ in range(draw.randint(3, 8))]
        pairs = zip(source, reversed(source), strict=True)
        yield [*(f"|source {a}:1 |target {b}:1" for a, b in pairs), "|target 10:1"]


def spelled_numbers(draw: random.Random) -> Iterator[str]:
    """Each number of three digits once, so that a held-out one cannot be known by heart."""
    for number in draw.sample(range(100, 1000), 900):
        hundreds, rest = divmod(number, 100)
        end = SMALL[rest] if rest < len(SMALL) else f"{TENS[rest // 10]} {SMALL[rest % 10]}"
        yield f"{number} is {SMALL[hundreds]} hundred {end}".strip() + "\n"


def write_shapes(draw: random.Random, count: int = 1000) -> None:
    """A light shape on a dark ground. Its mask is 0 for the ground, and else the label plus 1."""
    images = np.empty((count, SIDE, SIDE, 3), np.uint8)
    masks = np.zeros((count, SIDE, SIDE), np.uint8)
    labels = np.arange(count) % 4
    for image, mask, label in zip(images, masks, labels, strict=True):
        r = draw.randint(4, 6)
        y, x = (axis - draw.randint(r, SIDE - 1 - r) for axis in np.indices(mask.shape))
        far, near = np.maximum(abs(x), abs(y)), np.minimum(abs(x), abs(y))
        disc, square = x**2 + y**2 <= r**2 + 1, far < r
        triangle, cross = (far <= r) & (2 * abs(x) <= y + r), (far <= r) & (near <= 1)
        inside = (disc, square, triangle, cross)[label]
        image[:] = [draw.randrange(100) for _ in "rgb"]
        image[inside] = [draw.randrange(100, 256) for _ in "rgb"]
        mask[inside] = label + 1
    np.savez_compressed(DATA / "shapes.npz", image=images, mask=masks, label=labels)


def write(name: str, sequences: Iterable[list[str]]) -> None:
    text = "".join(f"{n} {line}\n" for n, lines in enumerate(sequences) for line in lines)
    (DATA / name).write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    write("digit_rows.ctf.gz", digit_rows())
    write("trips.ctf.gz", trips(random.Random(1)))
    write("reverse.ctf.gz", reversals(random.Random(2)))
    (DATA / "numbers.txt").write_text("".join(spelled_numbers(random.Random(3))), "utf-8")
    write_shapes(random.Random(4))
