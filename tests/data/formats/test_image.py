import colorsys
import itertools
import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from expctl.core.errors import ExpctlError, MalformedData
from expctl.data.dataset import Variation
from tests.data.helpers import names, opened, values, write

PIXELS = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
LABELLED = {"x": {}, "y": {"categorical": True}}


def save(path, pixels=PIXELS, **keys):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **keys)


def taken(keys, count=None, pixels=PIXELS, seed=1):
    """One picture: as it is tested, or as `count` draws of training see it."""
    save("photos/a.png", pixels)
    data = opened("photos", {"x": keys})
    variation = count and Variation(seed, np.arange(count))
    return data.take(np.zeros(count or 1, int), variation)["x"].rows


def test_a_folder_for_each_class():
    save("photos/dog/b.PNG")
    save("photos/cat/young/a.bmp", PIXELS[::-1])
    write("photos/cat/Thumbs.db", "")
    write("photos/cat/._a.png", "")
    data = opened("photos", LABELLED)
    assert values(data)["x"] == [PIXELS[::-1].tolist(), PIXELS.tolist()]
    assert (names(data, "y"), data.keys([0])) == (["cat", "dog"], ["cat/young/a.bmp"])


@pytest.mark.parametrize(
    "listing",
    [
        "set/my a.png\t10\n.../b.png\t9\n",
        "first\tmy a.png\t10\nsecond\tall.zip@/in/b.png\t9",
        '\ufeffPhotos\r\nfile,label\r\n"set\\my a.png",10\r\n,\r\nb.png, 9\r\n',
        "my a.png;10\nb.png;9\n",
        "my a.png 10\nb.png  9\n",
    ],
)
def test_map_files_as_they_are_saved(listing):
    save("set/my a.png")
    save("set/b.png", PIXELS[::-1])
    with zipfile.ZipFile("set/all.zip", "w") as archive:
        archive.write("set/b.png", "in/b.png")
    found = values(opened(write("set/a.map", listing), LABELLED))
    assert found == {"x": [PIXELS.tolist(), PIXELS[::-1].tolist()], "y": [[0, 1], [1, 0]]}


@pytest.mark.parametrize(
    ("name", "says"),
    [("gone.png", "cannot read"), ("text.png", "none of"), ("cut.png", "truncated")],
)
def test_a_picture_that_will_not_decode(name, says):
    save("a.png")
    write("text.png", "hello")
    write("cut.png", Path("a.png").read_bytes()[:100])
    write("a.map", f"{name}\t1\na.png\t0\n")
    with pytest.raises(MalformedData, match=f"a.map, line 1: (?=.*{name})(?=.*{says})"):
        opened("a.map", LABELLED)
    assert values(opened("a.map", LABELLED, max_errors=1)) == {"x": [PIXELS.tolist()], "y": [[1]]}


def test_a_changed_or_moved_picture_changes_the_fingerprint():
    save("photos/cat/a.png")
    found = {opened("photos", LABELLED).fingerprint}
    save("photos/cat/a.png", PIXELS[::-1])
    found.add(opened("photos", LABELLED).fingerprint)
    Path("photos/cat").rename("photos/dog")
    assert len(found | {opened("photos", LABELLED).fingerprint}) == 3


def test_pictures_of_every_kind_come_out_alike():
    exif = Image.Exif()
    exif[0x0112] = 6  # The camera was turned; show it a quarter turn clockwise.
    grey = PIXELS[..., 0]
    save("photos/1.png", np.rot90(grey), exif=exif)
    save("photos/2.png", grey.astype(np.uint16) << 8)
    save("photos/3.png", np.dstack([PIXELS, np.zeros_like(grey)]))
    upright, deep, clear = values(opened("photos", {"x": {"shape": [8, 8, 3]}}))["x"]
    assert upright == deep == np.dstack([grey] * 3).tolist()
    assert np.min(clear) == 255


def test_only_training_varies():
    keys = {"shape": [4, 4, 3], "side_ratio": 0.5, "crop": "random", "flip": True, "contrast": 0.5}
    np.testing.assert_array_equal(taken(keys)[0], PIXELS[2:6, 2:6])
    np.testing.assert_array_equal(
        taken({"shape": [4, 4, 3], "area_ratio": 0.25})[0], PIXELS[2:6, 2:6]
    )
    assert taken(keys, 9).dtype == taken(keys).dtype == np.uint8
    assert not np.array_equal(taken(keys, 9), taken(keys, 9, seed=2))
    alone = opened("photos", {"x": keys}).take(np.array([0]), Variation(1, np.array([7])))
    np.testing.assert_array_equal(alone["x"].rows[0], taken(keys, 9)[7])


def test_random_crops_and_flips_reach_every_window():
    crops = taken({"shape": [6, 6, 3], "side_ratio": 0.75, "crop": "random", "flip": True}, 300)
    windows = [PIXELS[top : top + 6, left : left + 6] for top in range(3) for left in range(3)]
    expected = {window[:, ::way].tobytes() for window in windows for way in (1, -1)}
    assert {crop.tobytes() for crop in crops} == expected


def test_scale_modes():
    wide = PIXELS[:4]
    np.testing.assert_array_equal(
        taken({"shape": [4, 4, 3], "scale_mode": "crop"}, pixels=wide)[0], wide[:, 2:6]
    )
    padded = taken({"shape": [8, 8, 3], "scale_mode": "pad"}, pixels=wide)[0]
    np.testing.assert_array_equal(padded, wide[[0, 0, 0, 1, 2, 3, 3, 3]])
    filled = taken({"shape": [8, 8, 3], "interpolation": "nearest"}, pixels=wide)[0]
    np.testing.assert_array_equal(filled, wide.repeat(2, axis=0))


@pytest.mark.parametrize("key", ["brightness", "contrast"])
def test_brightness_and_contrast_span_their_radius(key):
    levels = taken({key: 0.2}, 300, np.full((2, 2, 3), 100, np.uint8))
    assert (levels.min(), levels.max()) == (80, 120)


def test_saturation_keeps_hue_and_value():
    colour = np.array([[[200, 150, 100]]], np.uint8)
    found = [
        colorsys.rgb_to_hsv(*p.ravel().tolist()) for p in taken({"saturation": 0.5}, 300, colour)
    ]
    hue, saturation, value = np.transpose(found)
    np.testing.assert_allclose(hue, colorsys.rgb_to_hsv(200, 150, 100)[0], atol=0.004)
    np.testing.assert_allclose([saturation.min(), saturation.max()], [0.25, 0.75], atol=0.01)
    assert set(value) == {200}


def test_means_and_cntks_layout():
    np.testing.assert_array_equal(taken({"mean": [1, 2, 3]})[0], PIXELS - np.array([1, 2, 3]))
    planes = PIXELS[..., ::-1].transpose(2, 0, 1)
    layout = {"bgr": True, "channels_first": True}
    np.testing.assert_array_equal(taken(layout)[0], planes)
    np.save("mean.npy", planes)
    data = " ".join(map(str, PIXELS[..., ::-1].ravel()))
    write("mean.xml", f'<MeanImg type_id="opencv-matrix"><dt>f</dt><data>{data}</data></MeanImg>')
    for keys in (
        {**layout, "mean_file": "mean.npy"},
        {**layout, "mean_file": "mean.xml"},
        {"mean_file": "mean.xml"},
    ):
        assert not taken(keys).any()


def levels(pictures, name="tif", **keys):
    for number, pixels in enumerate(pictures):
        save(f"deep/{number}.{name}", pixels)
    return opened("deep", {"x": keys}).take(np.arange(len(pictures)))["x"].rows


@pytest.mark.parametrize(
    ("kind", "scale", "shift", "pixel_range"),
    [
        ("f4", 1 / 255, 0, None),
        ("i4", 257, 0, None),
        ("u2", 1, 0, [0, 255]),
        ("u2", 16, 0, [0, 4095]),
        ("i4", 8, -1024, [-1024, 1023]),
        ("f4", 2 / 255, -1, [-1, 1]),
    ],
)
def test_deep_pictures_keep_their_brightness(kind, scale, shift, pixel_range):
    greys = [np.arange(256).reshape(16, 16), np.arange(256).reshape(16, 16) // 8]
    deep = [(grey * scale + shift).astype(kind) for grey in greys]
    np.testing.assert_array_equal(levels(deep, pixel_range=pixel_range)[..., 0], greys)


@pytest.mark.parametrize(
    ("kind", "low", "high", "hint"),
    [
        ("u2", 3, 4000, "0, 4095"),
        ("u2", 32_100, 32_950, "32100, 32950"),
        ("i4", 0, 100_000, "0, 131071"),
        ("f4", -0.97, 0.99, "-1, 1"),
        ("f4", 0, 0.00123, "0, 0.0013"),
    ],
)
def test_a_range_that_would_lose_the_pictures_is_refused(kind, low, high, hint):
    with pytest.raises(ExpctlError, match=rf"(bit|float) pixels .*x.pixel_range: \[{hint}\]"):
        levels([np.array([[low, high]], kind)])


def test_sixteen_bits_of_colour():
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + zlib.crc32(kind + body).to_bytes(4)

    rows = b"".join(b"\0" + row.tobytes() for row in (PIXELS.astype(int) * 4).astype(">u2"))
    head = chunk(b"IHDR", struct.pack(">IIBBBBB", 8, 8, 16, 2, 0, 0, 0))
    Path("deep").mkdir()
    Path("deep/a.png").write_bytes(
        b"\x89PNG\r\n\x1a\n" + head + chunk(b"IDAT", zlib.compress(rows))
    )
    with pytest.raises(ExpctlError, match=r"pixel_range: \[0, 1023\]"):
        opened("deep", {"x": {}})
    assert values(opened("deep", {"x": {"pixel_range": [0, 1023]}}))["x"] == [PIXELS.tolist()]


def test_no_picture_of_a_folder_vanishes():
    for name in ("a.avif", "b.jp2", "c.pnm"):
        save(f"photos/{name}")
    save("photos/download", format="PNG")
    write("photos/notes.txt", "P1 is the first patient")
    assert len(opened("photos", {"x": {}})) == 4
    write("photos/e.HEIC", "...")
    save("photos/f.tif", save_all=True, append_images=[Image.fromarray(PIXELS)])
    save("photos/g.tif", np.full((8, 8), np.nan, "f4"))
    for skipped, says in enumerate(["e.HEIC: .*none of", "f.tif: .*stack of 2", "g.tif: .*NaN"]):
        with pytest.raises(MalformedData, match=says):
            opened("photos", {"x": {}}, max_errors=skipped)


@pytest.mark.parametrize(
    ("outer", "says"),
    [
        (["training_set", "test_set"], "look like data sets"),
        (["TrainData", "val2017"], "look like data sets"),
        (["fold1", "fold2"], "could be fold1, fold2, or the folders within: cat, dog"),
        (["all"], "could be all, or"),
    ],
)
def test_folders_above_the_classes_are_not_taken_for_them(outer, says):
    for top, inner in itertools.product(outer, ["cat", "dog"]):
        save(f"pets/{top}/{inner}/a.png")
    with pytest.raises(ExpctlError, match=says):
        opened("pets", LABELLED)
    for level, classes in ((1, tuple(sorted(outer))), (2, ("cat", "dog"))):
        data = opened("pets", {"y": {"categorical": True, "folder_level": level}})
        assert data.streams["y"].labels == classes


@pytest.mark.parametrize("inner", ["", "images/"])
def test_classes_that_are_named_like_data_sets(inner):
    for top in ("bus", "train"):
        save(f"things/{top}/{inner}a.png")
    assert names(opened("things", LABELLED), "y") == ["bus", "train"]


def test_a_class_called_train_within_other_folders_raises_doubt():
    for top, inner in itertools.product(["monday", "friday"], ["bus", "train"]):
        save(f"things/{top}/{inner}/a.png")
    with pytest.raises(ExpctlError, match="or the folders within: bus, train"):
        opened("things", LABELLED)


def test_a_list_in_another_encoding():
    save("é.png")
    Path("a.map").write_text("é.png\tcafé\n", "cp1252")
    assert names(opened("a.map", LABELLED, encoding="cp1252"), "y") == ["café"]
    with pytest.raises(MalformedData, match=r"line 1: .*reader\.encoding"):
        opened("a.map", LABELLED)


def test_a_label_is_never_guessed_or_copied():
    save("a.png")
    with pytest.raises(MalformedData, match="line 1: expected one label, but 3 fields"):
        opened(write("a.map", "a.png,640,480,cat\n"), LABELLED)
    with pytest.raises(ExpctlError, match="same label as y"):
        opened(write("a.map", "a.png,cat\n"), {**LABELLED, "z": {"categorical": True}})


@pytest.mark.parametrize(
    ("resize", "size", "corner"), [(10, (16, 10), (5, 2)), ([9, 7], (7, 9), (0, 1))]
)
def test_resize_scales_all_of_a_jpeg_and_then_cuts_the_centre(resize, size, corner):
    save("photos/a.jpg", np.random.default_rng(0).integers(256, size=(90, 150, 3), dtype=np.uint8))
    keys = {"shape": [6, 6, 3], "resize": resize, "interpolation": "cubic"}
    with Image.open("photos/a.jpg") as whole:
        scaled, (left, top) = np.asarray(whole.resize(size, Image.Resampling.BICUBIC)), corner
    wanted = scaled[top : top + 6, left : left + 6]
    assert values(opened("photos", {"x": keys}))["x"] == [wanted.tolist()]


@pytest.mark.parametrize("keys", [{"resize": 5}, {"resize": 8, "side_ratio": 0.5}])
def test_resize_is_refused_where_it_cannot_be_followed(keys):
    with pytest.raises((ExpctlError, ValueError), match="resize"):
        taken({"shape": [6, 6, 3], **keys})
