"""A text's vocabulary, and classes of words by frequency, for class-based language models."""

from collections import Counter
from collections.abc import Mapping, Sequence
from math import sqrt
from pathlib import Path

from expctl.core.progress import bar
from expctl.data.opening import open_text

END = "</s>"
UNKNOWN = "<unk>"


def count_words(path: str, encoding: str) -> Counter[str]:
    """`</s>` counts once for each sentence, whether or not the line begins or ends with it."""
    counts: Counter[str] = Counter()
    with (
        bar(f"reading {path}", Path(path).stat().st_size) as advance,
        open_text(path, advance, encoding) as file,
    ):
        for line in file:
            words = line.split()
            if words := words[words[:1] == [END] : -1 if words[-1:] == [END] else None]:
                counts.update(words)
                counts[END] += 1
    return counts


def vocabulary(counts: Mapping[str, int], size: int) -> dict[str, int]:
    """`size` words by falling count: `</s>`, the commonest others, and `<unk>` for the rest."""
    ranked = sorted(counts.keys() - {UNKNOWN}, key=lambda word: (word != END, -counts[word], word))
    kept = {word: counts[word] for word in ranked[: size - 1]}
    kept[UNKNOWN] = sum(counts.values()) - sum(kept.values())
    return dict(sorted(kept.items(), key=lambda entry: (-entry[1], entry[0])))


def classes_of(counts: Sequence[int], classes: int) -> list[int]:
    """Each word's class, for falling counts: classes get like shares of Σ√frequency.

    No class is left empty, so there must be at least as many words as classes.
    """
    total = sum(counts)
    roots = [sqrt(count / total) for count in counts]
    whole, share, current, found = sum(roots), 0.0, 0, []
    for index, root in enumerate(roots):
        share = min(1.0, share + root / whole)
        must = len(counts) - index < classes - current
        if index and (must or share > (current + 1) / classes):
            current += 1
        found.append(current)
    return found
