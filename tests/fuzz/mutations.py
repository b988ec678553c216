"""Changes that keep an input well-formed, and so get past a parser's first checks."""

import json
import re

_VALUES = [
    *(None, True, False, 0, 1, -1, 2, 3, 0.5, 1e-320, 1e308, 2**31, 2**63, 10**30, 10**400),
    *(float("nan"), float("inf"), "", " ", "a", "1", "\0", "\ud800", "é\n", "${x}", "2024-02-30"),
    *([], [[]], [None], [0], [-1], [1, "a"], [[1], [1, 2]], [2**40], [{}], {}, {"": {}}, {"a": 1}),
]
_NUMBERS = b"0 1 2 -1 0.5 1e999 1e-999 nan 2147483648 9223372036854775808".split()
_WORD = re.compile(rb"[\w.]+|\s+|.", re.DOTALL)


def mutated(data, random):
    """Another input; None to leave it to the fuzzer's changes of bytes."""
    try:
        return _in_json(json.loads(data), random) if random.random() < 0.9 else None
    except (ValueError, RecursionError):
        change = _in_words if data.isascii() else _in_place
        return change(data, random) if random.random() < 0.6 else None


def _in_place(data, random):
    """Binary formats hold their parts' lengths, and keep sizes and codes in small bytes."""
    changed = bytearray(data)
    at = random.choice([at for at, byte in enumerate(data) if byte < 8] or [0])
    changed[at] = random.choice([0, 1, 2, 3, 4, 9, 127, 255])
    return bytes(changed)


def _in_json(value, random):
    root = [value]
    places, waiting = [], [root]
    while waiting:
        holder = waiting.pop()
        keys = list(holder if isinstance(holder, dict) else range(len(holder)))
        for key in keys if isinstance(holder, dict) or len(keys) < 30 else random.sample(keys, 5):
            places.append((holder, key))
            waiting += [holder[key]] if isinstance(holder[key], dict | list) else []
    (holder, key), (other, its_key) = random.choices(places, k=2)
    if (chance := random.random()) < 0.15 and holder is not root:
        del holder[key]
    else:
        copy = json.loads(json.dumps(other[its_key]))
        holder[key] = copy if chance < 0.4 else random.choice(_VALUES)
    return json.dumps(root[0]).encode()


def _in_words(data, random):
    if words := _WORD.findall(data):
        at, start = (random.randrange(len(words)) for _ in range(2))
        new = random.choice([[], [random.choice(_NUMBERS)], [words[start]], words[start:][:6]])
        words[at : at + random.choice([0, 1, 1, 1, 3])] = new
    return b"".join(words)
