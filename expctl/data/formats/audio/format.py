"""Sound, from a folder for each class or from a map file. It is decoded once."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from expctl.core.errors import MalformedData, Problem
from expctl.core.extras import require
from expctl.core.progress import Advance
from expctl.core.streams import DEFAULT_AXIS, Stream
from expctl.data.blocks import BLOCK_BYTES, Block
from expctl.data.columns import Column, offsets_of
from expctl.data.encoders.samples import Samples
from expctl.data.encoders.sound.encoder import RATES, Recordings, SoundKeys
from expctl.data.formats.audio.waveforms import SOUNDS, decode
from expctl.data.formats.image.kinds import PICTURES
from expctl.data.formats.media.format import ListedFiles, ListedKeys
from expctl.data.formats.media.lists import Contents, mostly
from expctl.data.parsing.contents import Stamp, hash_of
from expctl.data.parsing.parsed import Parsed
from expctl.data.parsing.threads import in_threads

_WAVEFORMS = "|waveforms"


class AudioKeys(SoundKeys, ListedKeys):
    """A stream of sound, or of its labels."""


class Audio(ListedFiles[AudioKeys]):
    stream_keys = AudioKeys
    media = SOUNDS

    @classmethod
    def claims(cls, location: str | Mapping[str, str]) -> bool:
        return isinstance(location, str) and mostly(SOUNDS, PICTURES, location)

    @classmethod
    def declare(cls, keys: AudioKeys) -> Stream:
        if keys.categorical:
            return super().declare(keys)
        return Stream(keys.shape, keys.sparse, keys.axis or DEFAULT_AXIS)

    def stream_problems(self, name: str, keys: AudioKeys) -> Iterator[Problem]:
        yield from super().stream_problems(name, keys)
        idle = ("features", "sample_rate", "max_length", "sequence")
        for key in idle if keys.categorical else ("folder_level",):
            if getattr(keys, key):
                yield Problem(key, f"does nothing for {'labels' if keys.categorical else 'sound'}")

    @property
    def _sounds(self) -> list[str]:
        return [name for name in self.names if not self.streams[name].categorical]

    def stored(self) -> dict[str, Stream]:
        return super().stored() | dict.fromkeys(self._sounds, Stream(None))

    def recipe(self) -> Any:
        labels = {
            name: [self.streams[name].folder_level, sorted(self.missing_labels(name))]
            for name in self.names
            if name not in self._sounds
        }
        return [self._sounds, labels, hash_of([e.key for e in self._entries]), self.encoding]

    def blocks(self, advance: Advance) -> Iterator[Block]:
        if self._sounds:
            require("soundfile", "audio", f"the sound in {self.path}")
        entries, contents = self._entries, Contents()
        step = min(256, BLOCK_BYTES * len(entries) // (Stamp.of(self.inputs()).size + 1) + 1)

        def decoded(start: int) -> tuple[int, Block, int]:
            some, read = entries[start : start + step], 0
            block = Block(np.array([e.place for e in some]), keys=[e.key for e in some])
            sounds = [(np.zeros(1, np.float32), RATES[-1])] * len(some)
            for record, entry in enumerate(some if self._sounds else ()):
                try:
                    read += len(content := contents.of(entry))
                    sound = decode(entry, content)
                    if not np.isfinite(sound[0]).all():
                        raise MalformedData(f"cannot use {entry.path}: a sample is no number")
                    sounds[record] = sound
                except MalformedData as error:
                    self._fault(block, record, entry, error)
            facts = np.array([(start + at, rate) for at, (_, rate) in enumerate(sounds)])
            block.columns |= dict.fromkeys(self._sounds, Column(facts))
            offsets = offsets_of(np.array([len(waveform) for waveform, _ in sounds]))
            block.columns[_WAVEFORMS] = Column(np.concatenate([w for w, _ in sounds]), offsets)
            return start, block, read

        for start, block, read in in_threads(decoded, range(0, len(entries), step)):
            self._add_labels(block, entries[start : start + step])
            advance(read)
            yield block

    def default_encoder(self, name: str) -> str:
        return "classes" if self.streams[name].categorical else "sound"

    def parsing_steps(self, name: str) -> str | None:
        return None if self.streams[name].categorical else "decode the sound to one channel"

    def samples(self, name: str, parsed: Parsed) -> Samples:
        samples = super().samples(name, parsed)
        if self.streams[name].categorical:
            return samples
        return Recordings(**vars(samples), waveforms=parsed.column(_WAVEFORMS))
