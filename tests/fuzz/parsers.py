"""For each parser, sound inputs and how to read one. None loads TensorFlow.

Imports are inside the functions, since atheris instruments a module when it is imported.
"""

import io
import json
import struct
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

ROWS = [
    {"n": 1.5, "t": "red", "day": "2024-01-31", "o": {"b": True}, "k": "a"},
    {"n": None, "t": "NA", "day": "2024-02-01 09:30", "o": {"b": False}, "k": "b"},
    {"n": 3, "t": "red cat", "day": "2024-03-05", "o": {"b": True}, "k": "a"},
]
TABLE = {"x": {"columns": "rest"}, "k": {"categorical": True}}
STEPS = {"x": {"shape": 2, "sequence": True}, "k": {"shape": 3, "sparse": True, "sequence": True}}


class NoInput(Exception):
    """The bytes stand for no files, so the parser was not run."""


@dataclass
class Parser:
    modules: list[str]
    seeds: Callable[[], Iterable[bytes]]
    read: Callable[[bytes], object]


def as_json(*values):
    return [json.dumps(value).encode() for value in values]


def parts(data, **kinds):
    """The parts of an input that stands for several files, or for a file's header."""
    try:
        found = json.loads(data)
        if all(isinstance(found[key], kind) for key, kind in kinds.items()):
            return [found[key] for key in kinds]
    except (ValueError, LookupError, TypeError, RecursionError):
        pass
    raise NoInput


def saved(save):
    save(file := io.BytesIO())
    return file.getvalue()


def records(name, content, streams, **keys):
    from tests.data.helpers import opened, write

    data = opened(write(name, content), streams, **keys)
    data.keys(numbers := np.arange(len(data)))
    for column in data.take(numbers).values():
        assert len(column) == len(data) and np.isfinite(column.dense()).all()


def json_seeds():
    lists = [{"v": [1, 2], "w": ["a", "b"], "s": {"indices": [2], "values": [5]}}] * 2
    columns = {name: [row[name] for row in ROWS] for name in "ntk"}
    split = {"columns": [*ROWS[0]], "data": [[*row.values()] for row in ROWS]}
    pandas = {name: dict(enumerate(cells)) for name, cells in columns.items()}
    whole = as_json(ROWS, lists, {"data": ROWS}, columns, split, pandas, dict(enumerate(ROWS)))
    return [*whole, b"\n".join(as_json(*ROWS))]


def read_json(data):
    lists = {
        "v": {},
        "w": {"categorical": True, "sequence": True},
        "s": {"shape": 3, "sparse": True},
    }
    name = "a.jsonl" if b"\n" in data else "a.json"
    records(name, data, lists if b'"w"' in data else TABLE, max_errors=len(data) % 2)


def date_seeds():
    cells = "2024-01-31T09:30:01.5+02:00|31.01.2024|1/31/24 9:30 PM|Tue, 31st of Jan 2024|20240131"
    return f"{cells}|2024-W05-3|2024Q1|2024年1月31日|Tue Jan 30 09:30:00 UTC 2024".encode().split(
        b"|"
    )


def read_dates(data):
    import pyarrow as pa

    from expctl.data import dates

    cells = data.decode(errors="replace").split("\n")
    assert not np.isinf(dates.read_dates(pa.array(cells))).any()


def ctf_seeds():
    return [b"0 |x 1 2e1 |k 0:1 2:.5\n|x 3 4 |k |# c\n7 |k 1:1|x 5 6\n", b"|x 1 2\t|k 1:1\r\n" * 2]


def workbook_seeds():
    import openpyxl

    book = openpyxl.Workbook()
    for row in (
        ["Title"],
        [],
        ["n", "t", "k"],
        [1.5, "u", "a"],
        [" 2 ", True, "b"],
        [3, None, "a"],
    ):
        book.active.append(row)
    book.active.merge_cells("B5:B6")
    with zipfile.ZipFile(io.BytesIO(whole := saved(book.save))) as archive:
        Path("sound.xlsx").write_bytes(whole)
        return [whole, archive.read("xl/worksheets/sheet1.xml")]


def read_workbook(data):
    """A whole file or its sheet's XML. The reader's process would take most of the time."""
    import contextlib
    import subprocess
    from unittest import mock

    from expctl.data.formats.table.grids import sheet_reader

    def run(command, input, stdout, stderr):
        with (
            mock.patch("sys.stdin", mock.Mock(buffer=io.BytesIO(input))),
            mock.patch("resource.setrlimit"),
            contextlib.redirect_stdout(printed := io.StringIO()),
        ):
            try:
                sheet_reader.main(command[3:])
            except BaseException as error:
                return subprocess.CompletedProcess(command, 1, stderr=str(error).encode())
        stdout.write(printed.getvalue().encode())
        return subprocess.CompletedProcess(command, 0)

    def packed(file):
        with zipfile.ZipFile("sound.xlsx") as old, zipfile.ZipFile(file, "w") as new:
            for name in old.namelist():
                new.writestr(name, data if name.endswith("sheet1.xml") else old.read(name))

    with mock.patch("subprocess.run", run):
        records("a.xlsx", saved(packed) if data.startswith(b"<") else data, TABLE)


def audio_seeds():
    import soundfile

    wave = np.sin(np.arange(400.0)).reshape(-1, 2) / 2
    for kind, subtype in [("WAV", None), ("WAV", "FLOAT"), ("FLAC", None), ("AIFF", None)]:
        soundfile.write(file := io.BytesIO(), wave, 8000, subtype, format=kind)
        yield file.getvalue()


def read_audio(data):
    Path("a.wav").write_bytes(data)
    keys = [{}, {"features": "waveform", "sample_rate": 16000}][len(data) % 2]
    records("a.map", "a.wav\t0\n", {"x": keys}, format="audio")


def tokenizer_seeds():
    from expctl.importers.huggingface.conversion import Conversion
    from tests.huggingface import tiny_models as tiny

    for family in (tiny.bert, tiny.gpt2):
        tiny.write_model(family, family.__name__)
        yield Conversion.of(family.__name__).inputs.tokenizer.encode()
    tokens = ["<|endoftext|>", "a", "t", "c", "Ġ", "at", "cat"]
    pairs = {"type": "BPE", "vocab": {token: n for n, token in enumerate(tokens)}}
    pairs["merges"] = [["a", "t"], ["c", "at"]]
    level = {
        "type": "ByteLevel",
        "add_prefix_space": False,
        "trim_offsets": True,
        "use_regex": True,
    }
    steps = dict.fromkeys(("pre_tokenizer", "decoder", "post_processor"), level)
    yield from as_json({"version": "1.0", "model": pairs, **steps})


def read_tokenizer(data):
    from expctl.data.encoders.tokens.pretrained import compiled, definition_of

    Path("tokenizer.json").write_bytes(data)
    streams = {"x": {"tokenizer": "tokenizer.json"}}
    records(
        "a.txt",
        "the cats sat .\nat a\n",
        streams | {"y": {"next_of": "x"}} if len(data) % 2 else streams,
        format="text",
    )
    tokenizer = compiled(definition_of("tokenizer.json"))
    tokenizer.decode(range(len(tokenizer.labels())))


def pretrained_seeds():
    from tests.huggingface import tiny_models as tiny

    for family in tiny.MODELS:
        tiny.write_model(family, name := family.__name__)
        files = {p.name: json.loads(p.read_text()) for p in Path(name).glob("*config.json")}
        files["generation_config.json"] = {"eos_token_id": [1, 2]}
        files["tokenizer_config.json"] = {"do_lower_case": True, "model_max_length": 9}
        yield from as_json({"folder": name, "files": files})


def read_pretrained(data):
    from expctl.importers.huggingface.conversion import Conversion

    folder, files = parts(data, folder=str, files=dict)
    if folder not in [path.parent.name for path in Path().glob("*/model.safetensors")]:
        raise NoInput
    for kind in ("", "preprocessor_", "generation_", "tokenizer_"):
        Path(folder, name := f"{kind}config.json").write_text(json.dumps(files.get(name, {})))
    conversion = Conversion.of(folder)
    conversion.experiment(Path("m.safetensors")).encode()
    conversion.save(Path("m.safetensors"))


def foreign_seeds():
    tensors = {"w": np.ones((2, 3), "f4"), "b": np.arange(2)}
    header = {
        "w": {"dtype": "BF16", "shape": [2, 3], "data_offsets": [0, 12]},
        "b": {"dtype": "F32", "shape": [3], "data_offsets": [12, 24]},
        "__metadata__": {"format": "pt", "a": "F8_E4M3", "b": "C64", "c": "BOOL"},
    }
    archives = [
        saved(lambda f, s=save: s(f, **tensors)) for save in (np.savez, np.savez_compressed)
    ]
    return [*as_json(header), *archives, saved(lambda f: np.save(f, tensors["w"]))]


def read_foreign(data):
    """A safetensors header, an npz file, or one of its members."""
    from expctl.core import foreign_tensors

    path = Path("a.safetensors" if data.startswith(b"{") else "a.npz")
    path.write_bytes(struct.pack("<Q", len(data)) + data + bytes(24) if data[:1] == b"{" else data)
    if data[:2] != b"PK" and path.suffix == ".npz":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("w.npy", data)
    shapes = foreign_tensors.foreign_shapes(path)
    for name, value in foreign_tensors.foreign_tensors(path):
        assert value.astype("f4").shape == shapes[name]


def model_seeds():
    import soundfile
    from PIL import Image

    from expctl.core.tensor_files import read_header
    from expctl.graph.language.builder import build_graph
    from expctl.graph.model import FORMAT, Model, save_model
    from expctl.graph.options import NetworkOptions
    from tests.data.helpers import source, write

    write("a.jsonl", b"\n".join(as_json(*ROWS)))
    write("a.txt", "the cats sat\nthe cat\n")
    write("a.ctf", ctf_seeds()[0])
    write("pictures/u/a.png", saved(lambda f: Image.new("RGB", (6, 6)).save(f, "png")))
    soundfile.write(write("sounds/u/a.wav", b""), np.sin(np.arange(900.0)) / 2, 8000)
    table = {**TABLE, "x": {"columns": ["n", "t"], "date_columns": ["day"]}}
    for number, (path, keys, node) in enumerate(
        [
            ("a.jsonl", table, "cross_entropy_with_softmax(k, dense(layer_norm(x), 2))"),
            ("a.txt", {"x": {"tokenizer": "word"}, "k": {"next_of": "x"}}, "rnn(x, 2)"),
            (
                "a.txt",
                {"x": {"tokenizer": "bpe", "shape": 300}},
                "attention(embedding(x, 2), embedding(x, 2))",
            ),
            ("a.ctf", STEPS, "last(dropout(x, 0.5))"),
            ("pictures", {"x": {"shape": [4, 4, 3]}}, "max_pool(batch_norm(conv(x, 2, 2)), 2)"),
            ("sounds", {"x": {}}, "sequence_mean(x)"),
        ]
    ):
        streams = source(path, keys, format="text" if ".txt" in path else None).describe(
            "train", keys
        )
        graph = build_graph(NetworkOptions(nodes={"z": node}, outputs=["z"]), streams)
        save_model(f"{number}.safetensors", Model.initial(graph, streams, 0, "float32"))
        content, _ = read_header(f"{number}.safetensors", "model", FORMAT)
        yield from as_json({"file": f"{number}.safetensors", "content": content})


def read_model(data):
    """A description with a checksum that fits. What its encoders have learned is then trusted."""
    from expctl.core.tensor_files import read_tensors, write_tensors
    from expctl.graph.model import FORMAT
    from expctl.predicting import load_for_predicting, requested_nodes

    file, content = parts(data, file=str, content=dict)
    if file not in [path.name for path in Path().glob("[0-9].safetensors")]:
        raise NoInput
    write_tensors("m.safetensors", "model", FORMAT, content, read_tensors(file, "model"))
    model, _ = load_for_predicting(Path("m.safetensors"))
    model.graph.records_from(requested_nodes(model.graph, ()))


def classic_seeds():
    from tests.importers.cntk.configs.conftest import Configs

    configs = Configs()
    ndl = """m(a, n) = [ W = Parameter(n, 4, init=uniform) ; m = Sigmoid(Times(W, a)) ]
        x = Input(4) ; y = Input(2) ; z = m(x, 2)
        ce = CrossEntropyWithSoftmax(y, z, tag=criterion) ; OutputNodes = (z)"""
    loop = "h[i:0..2] = if i == 0 then x else f(h[i-1]) ; f(a) = Tanh(a) ; W = Parameter(2, 4)"
    layers = "ConvolutionalLayer{2, (2:2), pad=true} : MaxPoolingLayer{(2:2)} : DenseLayer{2}"
    update = "minibatchSize = 8*2:16 ; momentumPerMB = $m$ ; AutoAdjust = [ autoAdjustLR = none ] ;"
    for text in (
        "m = 0.9\n" + configs.simple().replace("SGD = [", f"SGD = [ {update}"),
        configs.brainscript(f"{loop} ; z = W * h[2] + PastValue(2, y, timeStep=1)"),
        configs.brainscript(f"z = Sequential({layers})(x)", "4:4:1"),
        configs.ndl("").replace('networkDescription = "net.ndl"', f"run = n\n n = [ {ndl} ]"),
    ):
        yield text.encode()


def read_classic(data):
    from expctl.config.yaml_files import dump_yaml
    from expctl.importers.cntk.configs import convert_config

    Path("a.cntk").write_bytes(data)
    dump_yaml(convert_config(Path("a.cntk")).experiment)


def cntk_seeds():
    from tests.importers.cntk.model import recorded

    names = """mlp_double classifier norms embedding conv_image conv_groups pool_cube unpool
        deconv_sized fold_plain by_hand delays text_conv step_conv cudnn_lstm choices axes reshapes
        parts joined padded blocks products transposed lookup losses"""
    return map(recorded.saved, names.split())


def read_cntk(data):
    from expctl.graph.model import load_model
    from expctl.importers.cntk.model import import_model

    Path("a.model").write_bytes(data)
    import_model("a.model", "a.safetensors")
    load_model("a.safetensors")


_TABLES = ["expctl.data.formats.table", "expctl.data.encoders"]
PARSERS = {
    "json": Parser(_TABLES, json_seeds, read_json),
    "workbook": Parser(_TABLES, workbook_seeds, read_workbook),
    "dates": Parser(["expctl.data.dates"], date_seeds, read_dates),
    "ctf": Parser(
        ["expctl.data.formats.ctf", "expctl.data.parsing"],
        ctf_seeds,
        lambda data: records("a.ctf", data, STEPS, max_errors=len(data) % 2 * 5),
    ),
    "audio": Parser(["expctl.data.formats.audio", *_TABLES[1:]], audio_seeds, read_audio),
    "tokenizer": Parser(["expctl.data.encoders.tokens"], tokenizer_seeds, read_tokenizer),
    "pretrained": Parser(["expctl.importers.huggingface"], pretrained_seeds, read_pretrained),
    "foreign": Parser(["expctl.core.foreign_tensors"], foreign_seeds, read_foreign),
    "model": Parser(["expctl.graph", "expctl.data.encoders"], model_seeds, read_model),
    "classic": Parser(["expctl.importers.cntk"], classic_seeds, read_classic),
    "cntk": Parser(["expctl.importers.cntk.model"], cntk_seeds, read_cntk),
}
