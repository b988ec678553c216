"""Decodes sound files."""

import io
import re
from pathlib import Path
from typing import Any

import numpy as np

from expctl.core.errors import MalformedData
from expctl.core.streams import Array
from expctl.data.encoders.sound.encoder import RATES
from expctl.data.formats.media.lists import Entry, Media

MOST_SAMPLES = 1 << 28
"""Of one file, in all its channels."""

_READ = (".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".au", ".sph")
_UNREAD = (".m4a", ".aac", ".wma", ".amr", ".3gp", ".ape", ".wv")
"""Sound all the same: each is a malformed record, so that none is left out unnoticed."""
_SIGNATURE = re.compile(rb"RIFF....WAVE|fLaC|OggS", re.DOTALL)
_SHORTFALL = re.compile(r"^\s*(?:data|SSND) : (\d+) \(should be (\d+)\)", re.MULTILINE)
_COUNTED_MP3 = re.compile(rb"\xff[\xe0-\xff].{2,4}\0{7,32}(?:Xing|Info)", re.DOTALL)
"""A first frame that counts the others. Without one, an MP3's length is only an estimate."""
_UNKNOWN_SIZE = 0x7FFF_0000
"""A recorder that cannot go back in its file promises at least so many bytes."""


def _holds_sound(path: str) -> bool:
    with Path(path).open("rb") as file:
        return bool(_SIGNATURE.match(file.read(12)))


SOUNDS = Media("sound", "WAV, FLAC, Ogg, MP3, AIFF", (*_READ, *_UNREAD), _holds_sound)


def decode(entry: Entry, content: bytes) -> tuple[Array, int]:
    """The mean of the channels, from -1 to 1, and the samples a second."""
    import soundfile

    try:
        with soundfile.SoundFile(io.BytesIO(content)) as file:
            reason, rate = _trouble(file), file.samplerate
            channels = np.zeros((0, 1)) if reason else file.read(dtype="float32", always_2d=True)
            if 0 < len(channels) < 0.99 * file.frames and _COUNTED_MP3.search(content):
                reason = f"it is truncated, with {len(channels):,} of {file.frames:,} samples"
    except soundfile.LibsndfileError as error:
        reason = f"it is damaged, or none of {SOUNDS.kinds} ({error.error_string.rstrip('.')})"
    if reason or not len(channels):
        reason = reason or "it holds no sound"
        raise MalformedData(f"cannot decode {entry.member or entry.path}: {reason}")
    return channels.mean(axis=1), rate


def _trouble(file: Any) -> str | None:
    promise = _SHORTFALL.search(file.extra_info)
    if promise and int(promise[2]) + 1 < int(promise[1]) < _UNKNOWN_SIZE:
        return f"it is truncated, with {int(promise[2]):,} of {int(promise[1]):,} bytes of sound"
    if file.samplerate not in RATES:
        return f"it has {file.samplerate} samples a second, not {RATES[0]} to {RATES[-1]}"
    if file.frames * file.channels > MOST_SAMPLES:
        return f"it is truncated, or has over {MOST_SAMPLES:,} samples, which is the limit"
    return None
