import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.fft
import scipy.signal
import soundfile

from expctl.core.errors import ExpctlError, MalformedData
from expctl.data.encoders.sound import signal
from expctl.data.trained_reader import TrainedReader
from tests.data.helpers import names, opened, read, values, write

NOISE = np.random.default_rng(0).integers(-9000, 9000, 1000) / 32768
WAVE = {"x": {"features": "waveform"}}


def sound(path, samples=NOISE, rate=8000, **keys):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **keys)
    return path


def tone(hertz, rate):
    return np.sin(2 * np.pi * hertz * np.arange(rate // 4) / rate) / 2


def test_a_folder_for_each_class_in_any_container():
    sound("d/no/a.WAV")
    sound("d/no/b.flac", np.stack([2 * NOISE, 0 * NOISE], axis=1))
    sound("d/yes/c.ogg", tone(440, 8000))
    write("d/yes/cover.txt", "notes")
    write("d/yes/._c.ogg", "resource fork")
    data = opened("d", {**WAVE, "label": {"categorical": True}})
    first, stereo, lossy = map(np.ravel, values(data)["x"])
    assert first.tolist() == stereo.tolist() == NOISE.tolist()
    assert np.abs(lossy - tone(440, 8000)).mean() < 0.02
    assert names(data, "label") == ["no", "no", "yes"]
    assert data.keys(np.arange(1)) == ["no/a.WAV"]


def test_a_map_file():
    sound("clips/a.wav"), sound("clips/b.wav", NOISE[:10])
    path = write("clips/d.map", "file,word\r\na.wav,up\r\nb.wav,down\r\n")
    data = opened(path, {"x": {**WAVE["x"], "max_length": 50}, "label": {"categorical": True}})
    assert names(data, "label") == ["up", "down"]
    assert data.lengths("x").tolist() == [50, 10]


@pytest.mark.parametrize(("old", "new"), [(44100, 16000), (8000, 16000), (48000, 8000)])
@pytest.mark.parametrize("count", [1, 7, 1000])
def test_resampling_is_scipys(old, new, count):
    expected = scipy.signal.resample_poly(NOISE[:count], new, old)
    np.testing.assert_allclose(signal.resampled(NOISE[:count], old, new), expected, atol=1e-12)


def expected_log_mel(samples, rate, bands):
    """From SciPy's spectrogram, with the mel scale as the HTK book writes it."""
    window = scipy.signal.get_window("hann", 200)
    hertz, _, spectra = scipy.signal.stft(
        samples, rate, window, 200, 120, 256, False, True, None, False
    )
    mels = 2595 * np.log10(1 + hertz / 700)
    edges = np.linspace(0, mels[-1], bands + 2)
    filters = [np.interp(mels, edges[band : band + 3], [0, 1, 0]) for band in range(bands)]
    return np.log(np.array(filters) @ np.abs(spectra * window.sum()) ** 2).T


def test_log_mel_and_mfcc():
    sound("d/a.wav")
    found = read("d", {"mel": {}, "few": {"shape": 20}, "mfcc": {"features": "mfcc"}})
    expected = expected_log_mel(NOISE, 8000, 40)
    assert expected.shape == (11, 40)
    np.testing.assert_allclose(found["mel"][0], expected, atol=1e-6)
    np.testing.assert_allclose(found["few"][0], expected_log_mel(NOISE, 8000, 20), atol=1e-6)
    cepstra = scipy.fft.dct(expected, norm="ortho")[:, :13]
    np.testing.assert_allclose(found["mfcc"][0], cepstra, atol=1e-6)


def test_silence_and_a_click_have_finite_features():
    sound("d/a.wav", np.zeros(400)), sound("d/b.wav", NOISE[:3])
    silence, click = read("d", {"x": {}})["x"]
    assert np.allclose(silence, np.log(1e-10)) and np.shape(click) == (1, 40)


def test_the_model_brings_later_sound_to_the_rate_of_training():
    sound("d/a.wav"), sound("d/b.wav"), sound("d/c.wav", rate=16000)
    streams = opened("d", WAVE).streams
    later = sound("later/tone.flac", tone(300, 44100), 44100)
    for data in (later, "later", [{"x": later}]):
        (found,) = values(TrainedReader(streams, {}, "double", data).records())["x"]
        np.testing.assert_allclose(np.ravel(found)[50:-50], tone(300, 8000)[50:-50], atol=2e-3)


def test_an_mp3_is_whole_unless_it_counts_more_frames_than_it_has():
    whole = Path(sound("d/a.mp3", wave := np.tile(tone(440, 8000), 8))).read_bytes()
    assert np.abs(np.ravel(read("d", WAVE)["x"]) - wave).mean() < 0.02
    write("d/a.mp3", whole[: len(whole) // 2])
    with pytest.raises(MalformedData, match=r"a\.mp3.* truncated, with .* of 16,000 samples"):
        read("d", WAVE)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("b.wav", lambda whole: whole[:-500], "truncated, with 1,500 of 2,000 bytes"),
        ("b.flac", lambda whole: whole[:-500], "damaged"),
        ("b.ogg", lambda whole: whole[:-200], "truncated|damaged|no sound"),
        ("b.wav", lambda whole: b"text", "damaged, or none of WAV"),
    ],
)
def test_a_damaged_file_is_named_or_skipped(name, damage, message):
    sound("d/a.wav")
    write(f"d/{name}", damage(Path(sound(f"d/{name}")).read_bytes()))
    with pytest.raises(MalformedData, match=rf"d/{name}: cannot decode it: .*({message})"):
        read("d", WAVE)
    assert len(read("d", WAVE, max_errors=1)["x"]) == 1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"shape": 128}, "more bands than 8000 samples a second can fill"),
        ({"features": "waveform", "shape": 2}, "has shape"),
        ({"categorical": True, "features": "mfcc"}, "does nothing for labels"),
    ],
)
def test_keys_that_cannot_hold(keys, message):
    sound("d/a/a.wav")
    with pytest.raises(ExpctlError, match=message):
        read("d", {"x": keys})


def test_the_missing_library_names_its_extra(monkeypatch):
    sound("d/a.wav", NOISE[:77])
    monkeypatch.setitem(sys.modules, "soundfile", None)
    with pytest.raises(ExpctlError, match="its audio extra"):
        read("d", WAVE)
