"""The experiment that `expctl init` writes for a folder of sound, or a list of its files."""

from collections.abc import Sequence
from contextlib import suppress
from statistics import median_low

from expctl.core.errors import MalformedData
from expctl.core.extras import require
from expctl.data.formats.audio.waveforms import SOUNDS, decode
from expctl.data.formats.media.lists import Contents, Entry
from expctl.starters.experiment import AS_CLASS, COSINE_SEARCH, Starter, adamw, epochs_for
from expctl.starters.folders import Folders, classes_of
from expctl.starters.request import StarterRequest
from expctl.starters.tables.targets import ending, objective

_LOWEST_RATE, _HIGHEST_RATE = 8000, 16_000
_MOST_FRAMES = 3000
_MINIBATCH = 16

_SOUND = """\
  sound:
    features: {features}  # the loudness of 40 bands of pitch, every 10 ms
    sample_rate: {sample_rate}  # to which each recording is brought
    max_length: {max_length}  # only the first 30 seconds are heard
"""

_NETWORK = """\
vars:
  hidden: 64
macros:
  halve(x): relu(layer_norm(conv1d(x, hidden, 5, stride=2, pad=true)))
nodes:  # expressions, in any order
  x: clip(normalize(sound), -5, 5)  # each band, by the training data
  c: repeat(halve, 3, x)  # a step for every 80 ms
  h: dropout(concat([sequence_mean(c), sequence_max(c)]), rate=0.3)
"""


def for_sounds(request: StarterRequest) -> Starter:
    require("soundfile", "audio", f"the sound in {request.data}")
    folders = Folders.of(request, SOUNDS, "audio", "recordings")
    rate = _sample_rate(folders.sample)
    sound = {"features": "log_mel", "sample_rate": rate, "max_length": _MOST_FRAMES}
    found = folders.read(sound=sound)
    targets = classes_of(found)
    heard = f"They are read as log-mel spectra, at {rate:,} samples a second, for up to 30 seconds."
    return Starter(
        purpose=folders.purpose(found),
        notes=folders.all_notes(found, heard),
        reader=folders.reader(found, _SOUND.format(**sound)),
        network=_NETWORK + ending(targets, class_weights=False, members=False),
        writing="sequence_keys: true  # each recording's name\n" + AS_CLASS,
        new="FOLDER",
        sgd=adamw(_MINIBATCH, epochs_for(600, _MINIBATCH, found.records), 0.003),
        search=COSINE_SEARCH,
        objective=objective(targets),
    )


def _sample_rate(entries: Sequence[Entry]) -> int:
    """That of a typical recording, within what speech and most other sounds need."""
    rates, contents = [], Contents()
    for entry in entries:
        with suppress(MalformedData):
            rates.append(decode(entry, contents.of(entry))[1])
    return min(max(median_low(rates or [0]), _LOWEST_RATE), _HIGHEST_RATE)
