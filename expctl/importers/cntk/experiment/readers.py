"""Readers and deserializers."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from expctl.core.streams import MAX_ELEMENTS
from expctl.importers.cntk.classic import Section, Value, as_number
from expctl.importers.cntk.experiment.images import picture_keys
from expctl.importers.cntk.experiment.keys import Keys
from expctl.importers.cntk.experiment.variables import Variables

_PEEKED = 1_000_000
_MOST_LISTED = 100_000
_SHUFFLES = {"true": True, "auto": True, "false": False, "none": False}


@dataclass
class Reader:
    """One reader section, with its streams under CNTK's names."""

    section: Section
    variables: Variables
    format: str = ""
    location: str | dict[str, str] = ""
    options: dict[str, Any] = field(default_factory=dict)
    streams: dict[str, Keys] = field(default_factory=dict)
    sequences: bool = False
    """Whether its records are known to hold several samples."""
    planar: set[str] = field(default_factory=set)
    """The streams of pictures that CNTK delivers as planes."""

    @property
    def is_legacy(self) -> bool:
        return self.section.find("deserializers") is None

    def stream(self, section: Section, size_key: str | None = None) -> Keys:
        assert section.parent
        section.parent.own(section.name)
        keys = self.streams[section.name] = Keys(section, self.variables)
        if size_key:
            keys["shape"] = [self.variables.number(section.need(size_key))]
        return keys

    def add_file(self, key: str, stream: str, value: Value) -> None:
        """Add a file of HTK's. The first label file is `mlf`; others go by their stream."""
        files = self.location = self.location if isinstance(self.location, dict) else {}
        path = self.variables.path(value)
        if key == "scp" and files.get(key, path) != path:
            raise value.error("a second script cannot be converted; a data set has one")
        files[stream if key == "mlf" and key in files else key] = path


def _text_format(reader: Reader, section: Section) -> None:
    reader.format, file = "ctf", section.need("file")
    reader.location = reader.variables.path(file)
    for given in section.need_section("input").children():
        keys = reader.stream(given, "dim")
        keys.take({"alias": "alias"}, Value.text)
        if given.need("format").choice({"dense": False, "sparse": True}):
            keys["sparse"] = True
        keys.refuse("a minibatch is limited by its longest stream", definesMBSize="false")
    if section.flag("skipSequenceIds", False):
        reader.options["skip_sequence_ids"] = True
    elif not section.flag("frameMode", False):
        reader.sequences = _has_sequences(file)


def _has_sequences(file: Value) -> bool:
    """Whether the file's first lines show sequences, if it is at hand."""
    path = file.home.sources.locate(file.text(missing=lambda _: "."))
    ids = []
    if path:
        with suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as data:
            ids = [
                line.partition("|")[0].strip() for line in data.readlines(_PEEKED) if "|" in line
            ]
    return bool(ids and ids[0]) and ("" in ids or len(set(ids)) < len(ids))


def _binary(reader: Reader, section: Section) -> None:
    reader.format, reader.location = "cbf", reader.variables.path(section.need("file"))
    inputs = section.section("input")
    for given in inputs.children() if inputs else ():
        reader.stream(given).take({"alias": "alias"}, Value.text)


def _uci(reader: Reader, section: Section) -> None:
    reader.format = "uci"
    for given in section.children():
        kind = given.own("labelType")
        kinds = {"category": True, "regression": False, "none": None}
        is_label = bool(given.own("labelMappingFile") or given.own("labelDim"))
        categorical = kind.choice(kinds) if kind else is_label
        if categorical is None or not (is_label or given.own("dim")):
            continue
        path = reader.variables.path(given.need("file"))
        if reader.location not in ("", path):
            raise given.need("file").error("all streams must be in one file")
        start, count = given.find("start"), given.need("dim").integer()
        first = start.integer() if start else 0
        if not 0 < count <= MAX_ELEMENTS:
            raise given.need("dim").error(f"must be from 1 to {MAX_ELEMENTS:,}")
        reader.location = path
        keys = reader.stream(given, "labelDim" if categorical else "dim")
        keys["columns"] = range(first, first + count)
        if categorical:
            keys["categorical"] = True
            keys.paths(labelMappingFile="label_mapping_file")
    _write_columns(list(reader.streams.values()))
    for theirs, ours in (("customDelimiter", "separator"), ("customDecimalPoint", "decimal")):
        if value := section.find(theirs):
            reader.options[ours] = value.text()


def _write_columns(streams: list[Keys]) -> None:
    """Each range as a list, but a wide one as `rest` where that says the same."""
    spans = sorted((keys["columns"] for keys in streams), key=lambda span: span.start)
    gaps = [range(a.stop, b.start) for a, b in pairwise([range(0), *spans])]
    widest = max(spans, key=len, default=range(0))
    apart = all(gap.start <= gap.stop for gap in gaps)
    skipped = sum(map(len, gaps))
    as_rest = apart and len(widest) > (_MOST_LISTED if skipped else 20) and skipped < _MOST_LISTED
    for keys in streams:
        if as_rest and keys["columns"] == widest:
            keys["columns"] = "rest"
            keys.update({"exclude": [at for gap in gaps for at in gap]} if skipped else {})
        elif len(keys["columns"]) > _MOST_LISTED:
            limit = f"a stream of over {_MOST_LISTED:,} columns must be the table's only such one"
            raise keys.section.need("dim").error(f"{limit}, and share none with another")
        else:
            keys["columns"] = list(keys["columns"])


def _images(reader: Reader, section: Section) -> None:
    reader.format, reader.location = "image", reader.variables.path(section.need("file"))
    for given in (section.section("input") or section).children():
        if given.own("labelDim"):
            reader.stream(given, "labelDim")["categorical"] = True
        elif given.own("transforms") or given.own("width"):
            planar = picture_keys(reader.stream(given))
            if planar:
                reader.planar.add(given.name)


def _htk(reader: Reader, section: Section) -> None:
    reader.format = "htk"
    reader.sequences = not section.flag("frameMode", reader.is_legacy)
    for given in (section.section("input") or section).children():
        if script := given.own("scpFile"):
            reader.add_file("scp", given.name, script)
            reader.stream(given, "dim").take({"contextWindow": "context"}, _context)
        elif labels := given.own("mlfFile"):
            reader.add_file("mlf", given.name, labels)
            keys = reader.stream(given, "labelDim" if given.find("labelDim") else "dim")
            keys["categorical"] = True
            keys.paths(labelMappingFile="label_mapping_file")
            keys.refuse("labels are classes", labelType="category", phoneBoundaries="false")
        elif given.entries.keys() & {"scpfile", "mlffile", "mlffilelist", "denlattocfile"}:
            raise given.error("needs a value for one scpFile or one mlfFile")
        else:
            continue
        given.own("type")
        Keys(given, reader.variables).refuse("edit the script", prefixPathInSCP=None)
        Keys(given, reader.variables).refuse("each frame has its own", expandToUtterance="false")


def _context(value: Value) -> list[float] | None:
    sizes = value.numbers()
    if len(sizes) > 1:
        return sizes
    return None if sizes[0] == 1 else [sizes[0] // 2] * 2


def _language_model(reader: Reader, section: Section) -> None:
    """CNTK's network reads the words of `labelIn` through the stream `features`."""
    reader.format, reader.sequences = "text", True
    reader.location = reader.variables.path(section.need("file"))
    words, targets = section.need_section("labelIn"), section.need_section("labels")
    words.find("labelType")
    targets.need("labelType").choice({"nextWord": None})
    reader.streams["features"] = features = Keys(words, reader.variables)
    features["shape"] = [reader.variables.number(words.need("labelDim"))]
    features["label_mapping_file"] = reader.variables.path(
        section.find("wordclass") or words.need("labelMappingFile")
    )
    reader.stream(targets, "labelDim")["next_of"] = "features"
    marks = [mark.text() for key in ("beginSequence", "endSequence") if (mark := words.find(key))]
    if len(marks) == 2 and set(marks) != {"</s>"}:
        reader.options["sentence_marks"] = marks
    if mode := section.find("mode"):
        mode.choice({"class": None, "softmax": None})
    Keys(section, reader.variables).refuse("unlisted words are <unk>", unk="<unk>")


_Convert = Callable[[Reader, Section], None]
_READERS: dict[str, _Convert] = {
    "CNTKTextFormatReader": _text_format,
    "CNTKBinaryReader": _binary,
    "UCIFastReader": _uci,
    "ImageReader": _images,
    "HTKMLFReader": _htk,
    "HTKDeserializers": _htk,
    "LMSequenceReader": _language_model,
}
_DESERIALIZERS: dict[str, _Convert] = {
    "CNTKTextFormatDeserializer": _text_format,
    "CNTKBinaryFormatDeserializer": _binary,
    "ImageDeserializer": _images,
    "HTKFeatureDeserializer": _htk,
    "HTKMLFDeserializer": _htk,
}


def convert_reader(section: Section, variables: Variables) -> Reader:
    reader, listed = Reader(section, variables), section.find("deserializers")
    if listed is None:
        section.need("readerType").choice(_READERS)(reader, section)
    else:
        section.find("readerType")
        parts = listed.sections(section)
        kinds = [part.need("type").choice(_DESERIALIZERS) for part in parts]
        if len(kinds) != 1 and set(kinds) != {_htk}:
            raise listed.error("several deserializers cannot be converted; a data set is one file")
        for part, convert in zip(parts, kinds, strict=True):
            part.find("module")
            convert(reader, part)
    if not reader.location:
        raise section.place.error(f"{section.name} names no data")
    if (errors := section.find("maxErrors")) and errors.number():
        reader.options["max_errors"] = variables.number(errors)
    if order := section.find("randomize"):
        window = as_number(order.text())
        shuffled = order.choice(_SHUFFLES) if window is None else window != 0
        if not shuffled:
            reader.options["shuffle"] = False
    return reader
