"""A table format and a tokenizer, each added from outside the package, work with each other."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.data.helpers import write

FORMAT = """
import json
import numpy as np
import pyarrow as pa
from expctl.data.formats.table.base import Table
from expctl.data.formats.table.layout import Contents, Header, TableOptions
from expctl.data.formats.table.rows import Rows

class ColumnFile(Table):
    suffixes = (".columns",)
    reader_keys = TableOptions

    def read_header(self):
        self.columns = json.load(open(self.path))
        return Header(self.path, tuple(self.columns), lambda: Contents(frozenset()))

    def rows(self, positions, advance):
        columns = {at: pa.array(self.columns[self.header.names[at]]) for at in positions}
        numbers = np.arange(len(columns[positions[0]])) + 1
        yield Rows(columns, numbers, numbers)
"""
ENCODER = """
from dataclasses import replace
import numpy as np
from expctl.data.columns import Column, offsets_of
from expctl.data.encoders.base import Encoder
from expctl.data.keys import StreamKeys

class LetterKeys(StreamKeys):
    letters: bool = False
    most_letters: int = 99

class Letters(Encoder):
    stream_keys, chosen_by, takes, makes_steps = LetterKeys, "letters", "text", True

    def fit(self, train):
        letters = sorted(set("".join(train.counts())))
        return replace(self.stream, shape=(1,), encoding={"letters": "".join(letters)})

    def prepare(self, samples):
        texts = [text[: self.keys.most_letters] for text in samples.strings()]
        places = np.array([self.stream.encoding["letters"].find(c) for c in "".join(texts)])
        return replace(samples, column=Column(places[:, None], offsets_of([*map(len, texts)])))

    def encode(self, samples, variation):
        return samples.column
"""
SCRIPT = """
import json
from helpers import read, source

files = {"train": "a.csv", "test": "b.columns"}
refused = [
    source(file, {"t": keys}).problems("train", ["t"])[0].message
    for file, keys in [
        ("a.csv", {"most_letters": 2}),
        ("a.npz", {"letters": True}),
        ("a.csv", {"letters": True, "categorical": True}),
    ]
]
print(json.dumps([read(files, {"t": {"letters": True, "most_letters": 3}}, "test"), refused]))
"""


def test_a_format_and_an_encoder_are_one_file_each():
    write("site/columnfile.py", FORMAT)
    write("site/letters.py", ENCODER)
    write("site/lab-1.dist-info/METADATA", "Name: lab\nVersion: 1\n")
    write(
        "site/lab-1.dist-info/entry_points.txt",
        "[expctl.formats]\ncolumns = columnfile:ColumnFile\n"
        "[expctl.encoders]\nletters = letters:Letters\n",
    )
    write("a.csv", "n,t\n1,NA\n2,b\n")
    write("b.columns", '{"t": ["AbzN", "NA"]}')
    paths = os.pathsep.join(["site", *(str(Path(__file__).parents[n]) for n in (1, 3))])
    command, environment = [sys.executable, "-c", SCRIPT], {**os.environ, "PYTHONPATH": paths}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    values, refused = json.loads(done.stdout)
    assert values == {"t": [[[0], [2], [-1]], [[1], [0]]]}
    assert refused == [
        "does nothing without letters",
        "does nothing for npz; it is for columns, csv, excel, json, parquet, text, uci",
        "give letters or categorical, not both",
    ]
