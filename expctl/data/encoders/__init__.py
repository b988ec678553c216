"""Encoders turn parsed samples into what a network takes. They know no file format.

Another package adds one through the entry-point group `expctl.encoders`. Every encoder is imported
to check a config, so each imports Pillow and the like only to encode.
"""

from typing import Any

from expctl.core.plugins import Registry
from expctl.data.encoders.base import Encoder

ENCODERS: Registry[type[Encoder[Any, Any]]] = Registry(
    "expctl.encoders",
    {
        "numbers": "expctl.data.encoders.numbers:PlainNumbers",
        "classes": "expctl.data.encoders.classes:Classes",
        "words": "expctl.data.encoders.words:Words",
        "tokens": "expctl.data.encoders.tokens.encoder:Tokens",
        "features": "expctl.data.encoders.features:Features",
        "dated_features": "expctl.data.encoders.dated_features:DatedFeatures",
        "sound": "expctl.data.encoders.sound.encoder:Sound",
        "pictures": "expctl.data.encoders.pictures.encoder:Pictures",
        "frame_context": "expctl.data.encoders.frame_context:FrameContext",
    },
)


def optional_encoders() -> dict[str, type[Encoder[Any, Any]]]:
    """The encoders that a stream asks for by a key, in place of the one that its format gives."""
    return {name: kind for name, kind in ENCODERS.items() if kind.chosen_by}
