"""npz, idx, cbf and htk."""

import gzip
import io
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest

from expctl.core.errors import ExpctlError, MalformedData
from expctl.data.formats.arrays import idx, npz
from expctl.data.formats.htk import format as htk
from tests.data.helpers import names, opened, read, values, write
from tests.data.samples import cbf_bytes, htk_bytes, idx_bytes


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    for module in (htk, idx, npz):
        monkeypatch.setattr(module, "BLOCK_BYTES", 30)


@pytest.mark.parametrize(
    ("stored", "kept"), [("u1", "u1"), (">i2", "i2"), ("?", "u1"), ("f2", "f2"), (">f8", "f4")]
)
def test_npz_keeps_compact_types(stored, kept):
    array = np.asfortranarray(np.arange(30).reshape(5, 2, 3).astype(stored))
    np.savez_compressed("a.npz", pixels=array)
    rows = opened("a.npz", {"x": {"alias": "pixels"}}, precision="float").take(np.array([4, 0]))
    assert rows["x"].rows.dtype == kept
    np.testing.assert_array_equal(rows["x"].rows, array[[4, 0]])


@pytest.mark.parametrize(
    "arrays",
    [
        {"x": [[1, 0], [0, 2], [3, 4]], "x.lengths": [1, 2]},
        {"x": [[[1, 0], [9, 9]], [[0, 2], [3, 4]]], "lengths": [1, 2]},
        {
            "x.indptr": [0, 1, 2, 4],
            "x.indices": [0, 1, 0, 1],
            "x.data": [1, 2, 3, 4],
            "x.shape": [3, 2],
            "x.lengths": [1, 2],
        },
    ],
)
@pytest.mark.parametrize("sparse", [False, True])
def test_npz_sequences(arrays, sparse):
    np.savez("a.npz", **arrays, y=["b", "a"], keys=["p", "q"])
    data = opened("a.npz", {"x": {"sequence": True, "sparse": sparse}, "y": {"categorical": True}})
    assert values(data) == {"x": [[[1, 0]], [[0, 2], [3, 4]]], "y": [[0, 1], [1, 0]]}
    assert (data.width("x"), data.keys(np.arange(2))) == (2 if sparse else None, ["p", "q"])


def test_class_numbers_keep_their_places_within_a_given_shape():
    np.savez("a.npz", y=[10.0, 2.0, 10.0])
    assert opened("a.npz", {"y": {"categorical": True}}).streams["y"].labels == ("2", "10")
    hot = read("a.npz", {"y": {"categorical": True, "shape": 12}})["y"]
    assert hot == np.eye(12)[[10, 2, 10]].tolist()


@pytest.mark.parametrize(
    ("arrays", "says"),
    [
        ({"a": [1], "y": [1]}, "no array 'x' .* its arrays are: a, y"),
        ({"x": [1, 2], "y": [1]}, "array x has 2, a.npz, array y has 1"),
        ({"x": [1, np.nan], "y": [1, 2]}, "record 2: x has a value that is no finite"),
        ({"x": np.array([{}]), "y": [1]}, "holds object values"),
        ({"x": ["a"], "y": [1]}, "set categorical"),
        ({"x": [[1, 2]], "y": [1]}, r"has shape \[1\], but a.npz gives it 2 values"),
        ({"x": [1, 2], "x.lengths": [5], "y": [1]}, "1 sequences of 5 steps"),
    ],
)
def test_npz_that_does_not_fit(arrays, says):
    np.savez("a.npz", **arrays)
    with pytest.raises(ExpctlError, match=says):
        opened("a.npz", {"x": {"shape": 1}, "y": {}})


def test_npz_header_that_claims_more_than_the_file_holds():
    header = io.BytesIO()
    claim = {"descr": "<f4", "fortran_order": False, "shape": (10**9, 10**6)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile("a.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue() + bytes(8))
    with pytest.raises(MalformedData, match=r"promises .* but it holds 8 bytes"):
        opened("a.npz", {"x": {}})


def test_idx():
    images = np.arange(60, dtype="u1").reshape(5, 4, 3)
    files = {
        "image": write("a-idx3-ubyte.gz", gzip.compress(idx_bytes(images))),
        "digit": write("b-idx1-ubyte", idx_bytes(np.array([2, 0, 1, 1, 2], "u1"))),
    }
    streams = {"image": {"shape": [4, 3, 1]}, "y": {"alias": "digit", "categorical": True}}
    data = opened({"train": files}, streams)
    assert values(data)["image"] == images[..., None].tolist()
    assert names(data, "y") == list("20112")
    assert read({"train": files}, {"image": {"sequence": True}})["image"] == images.tolist()


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (b"P5 28 28", "expected an IDX header"),
        (b"\0\0\x08\x03" + struct.pack(">3I", 2**31, 2**15, 2**15) + b"abc", "truncated"),
        (idx_bytes(np.zeros(3, "u1")) + b"x", "holds more than"),
    ],
)
def test_bad_idx(content, says):
    with pytest.raises(MalformedData, match=f"a.idx.*{says}"):
        opened(write("a.idx", content), {"x": {}})


CHUNKS = [[([[1, 2], [3, 4]], [{2: 0.5}, {}]), ([[5, 6]], [{0: 1, 1: 2}])], [([[7, 0]], [{1: 1}])]]


@pytest.mark.parametrize("sparse", [False, True])
def test_cbf(sparse):
    keys = {"sequence": True, "sparse": sparse}
    assert read(write("a.cbf", cbf_bytes(CHUNKS)), {"x": keys, "y": {"alias": "k", **keys}}) == {
        "x": [[[1, 2], [3, 4]], [[5, 6]], [[7, 0]]],
        "y": [[[0, 0, 0.5], [0, 0, 0]], [[1, 2, 0]], [[0, 1, 0]]],
    }


@pytest.mark.parametrize(
    ("damage", "says"),
    [
        (lambda c: c[:-20], "is it truncated"),
        (lambda c: c[:8] + b"\2" + c[9:], "version 2"),
        (
            lambda c: c[:20] + b"\xff\xff\xff\x7f" + c[24:],
            "byte 24: expected 17179869176 bytes of x",
        ),
        (lambda _: cbf_bytes([[([[1, 2]], [{3: 1}])]]), "index 3, but its dimension is 3"),
    ],
)
def test_bad_cbf(damage, says):
    with pytest.raises(MalformedData, match=says):
        opened(write("a.cbf", damage(cbf_bytes(CHUNKS))), {"k": {"sequence": True}})


FRAMES = np.arange(10.0).reshape(5, 2)
MLF = '#!MLF!#\n"*/two.lab"\n0 2 b\n.\n"one.lab"\n0 100000 a -3.5\n100000 300000 b\n.\n'
STATES = {"categorical": True, "label_mapping_file": "states"}


def speech(mlf=MLF, **storage):
    write("states", "b\na\n")
    write("data/all.htk", htk_bytes(FRAMES, **storage))
    write("data/a.scp", "one.fbank=.../all.htk[0,2]\r\n\r\nset/two.fbank=all.htk[3,4]\r\n")
    return {"train": {"scp": "data/a.scp", "mlf": write("a.mlf", mlf)}}


@pytest.mark.parametrize("storage", [{}, {"order": "<"}, {"compressed": True}])
def test_htk_utterances(storage):
    data = opened(speech(**storage), {"x": {"sequence": True}, "y": {**STATES, "sequence": True}})
    assert values(data)["x"] == [FRAMES[:3].tolist(), FRAMES[3:].tolist()]
    assert names(data, "y") == [["a", "b", "b"], ["b", "b"]]
    assert data.keys(np.arange(2)) == ["one", "set/two"]


@pytest.mark.parametrize("sequence", [False, True])
@pytest.mark.parametrize(
    ("keys", "windows"),
    [
        ({"context": [2, 0]}, [[0, 0, 0], [0, 0, 1], [0, 1, 2], [3, 3, 3], [3, 3, 4]]),
        ({"shape": 6}, [[0, 0, 1], [0, 1, 2], [1, 2, 2], [3, 3, 4], [3, 4, 4]]),
    ],
)
def test_htk_context_stays_within_the_utterance(keys, windows, sequence):
    streams = {"x": {**keys, "sequence": sequence}, "y": {**STATES, "sequence": sequence}}
    data = opened(speech(), streams)
    assert len(data) == (2 if sequence else 5)
    batch = data.take(np.arange(len(data)))
    np.testing.assert_array_equal(batch["x"].rows, FRAMES[windows].reshape(5, 6))
    assert batch["y"].rows.indices.tolist() == [1, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ("0 2 b", "0 9 b", "set/two has 2 frames, but a.mlf labels 9"),
        ("0 2 b", "1 2 b", "a.mlf, line 3: expected a segment from frame 0"),
        ("0 2 b", "0 2 c", "the label 'c'"),
        ("two", "three", "no labels for set/two"),
    ],
)
def test_htk_labels_that_do_not_fit(old, new, says):
    files, streams = speech(MLF.replace(old, new)), {"x": {}, "y": STATES}
    with pytest.raises(MalformedData, match=f"a.scp, line 3: .*{says}"):
        opened(files, streams)
    assert read(files, streams, max_errors=1)["x"] == FRAMES[:3].tolist()


def test_htk_labels_from_a_file_of_their_own():
    files = speech()
    files["train"]["z"] = write("z.mlf", MLF.replace(" b", " c"))
    data = opened(files, {"y": STATES, "z": {"categorical": True}})
    assert (names(data, "y"), names(data, "z")) == (list("abbbb"), list("acccc"))


def test_htk_truncated_features():
    files = speech()
    write("data/all.htk", Path("data/all.htk").read_bytes()[:-1])
    with pytest.raises(MalformedData, match="promises 5 frames of 8 bytes, but it holds 39"):
        opened(files, {"x": {}})


@pytest.mark.parametrize(
    ("period", "unit"), [(50_000, 50_000), (250_000, 250_000), (625, 625), (50_000, 100_000)]
)
def test_htk_label_times_follow_the_frames_period(period, unit):
    files = speech(MLF.replace("100000", str(unit)).replace("300000", str(3 * unit)))
    content = Path("data/all.htk").read_bytes()
    write("data/all.htk", content[:4] + struct.pack(">I", period) + content[8:])
    assert names(opened(files, {"y": STATES}), "y") == list("abbbb")


def test_htk_lists_in_another_encoding():
    files = speech()
    for path in map(Path, files["train"].values()):
        path.write_bytes(
            path.read_text().replace("one", "é").replace(" a ", " ä ").encode("utf-16")
        )
    data = opened(files, {"y": {"categorical": True}}, encoding="utf-16")
    assert names(data, "y") == list("äbbbb")


def test_htk_label_streams_do_not_share_a_file():
    with pytest.raises(ExpctlError, match="y and z would both be read from mlf"):
        opened(speech(), {"y": STATES, "z": STATES})


def test_htk_discrete_features_are_refused():
    files = speech()
    content = Path("data/all.htk").read_bytes()
    write("data/all.htk", content[:10] + struct.pack(">H", 10) + content[12:])
    with pytest.raises(MalformedData, match="DISCRETE"):
        opened(files, {"x": {}})


def test_a_shape_with_the_stored_axes_in_another_order_is_refused():
    np.savez("a.npz", x=np.zeros((2, 3, 4, 5)))
    with pytest.raises(ExpctlError, match=r"holds samples of \[3, 4, 5\]"):
        opened("a.npz", {"x": {"shape": [4, 5, 3]}})
    assert opened("a.npz", {"x": {"shape": [12, 5]}}).streams["x"].shape == (12, 5)


def test_npz_padded_sequences_of_one_step_and_keys_of_bytes():
    np.savez("a.npz", x=[[[1, 2], [0, 0]], [[3, 4], [0, 0]]], lengths=[1, 1], keys=[b"p", b"q"])
    data = opened("a.npz", {"x": {"shape": 2, "sequence": True}})
    assert (values(data)["x"], data.keys(np.arange(2))) == ([[[1, 2]], [[3, 4]]], ["p", "q"])
