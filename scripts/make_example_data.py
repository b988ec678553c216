"""Write the bundled sequence data sets: `python scripts/make_example_data.py`."""

import gzip
import random
from collections.abc import Iterable, Iterator
from pathlib import Path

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


def write(name: str, sequences: Iterable[list[str]]) -> None:
    text = "".join(f"{n} {line}\n" for n, lines in enumerate(sequences) for line in lines)
    (DATA / name).write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    write("digit_rows.ctf.gz", digit_rows())
    write("trips.ctf.gz", trips(random.Random(1)))
    write("reverse.ctf.gz", reversals(random.Random(2)))
