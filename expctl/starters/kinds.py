"""Tells which kind of data a path holds, and so which experiment to write for it."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Literal

from expctl.core.errors import ExpctlError
from expctl.data.formats.audio.format import Audio
from expctl.data.formats.table.delimited.csv import Csv
from expctl.data.formats.table.delimited.uci import Uci
from expctl.data.formats.text.lines import TokenLayout
from expctl.importers.huggingface.conversion import Conversion
from expctl.starters.experiment import FEWEST_RECORDS, Starter
from expctl.starters.language_model import for_language_model, is_prose
from expctl.starters.pictures import for_pictures
from expctl.starters.pretrained import language, pictures, tags, texts
from expctl.starters.pretrained.base import Base
from expctl.starters.request import StarterRequest
from expctl.starters.sentences import for_sentences
from expctl.starters.sounds import for_sounds
from expctl.starters.tables.dialect import typed_format
from expctl.starters.tables.experiment import for_table
from expctl.starters.tables.forecast import for_forecast
from expctl.starters.tables.survey import survey_table
from expctl.starters.tables.text import for_text

_TAGGED = (".conll", ".conllu", ".iob", ".iob2", ".bio")
_OTHER_FORMATS = (".ctf", ".cbf", ".npz", ".scp")


Kind = Literal["rows", "sounds", "pictures", "language", "tags"]


def starter_for(request: StarterRequest) -> Starter:
    """With a pretrained model, this also writes the files of that."""
    if (kind := _kind_of(request)) == "tags":
        request.refuse_table_flags()
    if request.base is None:
        return _FROM_SCRATCH[kind](request)
    if kind not in _PRETRAINED or request.forecast is not None:
        raise ExpctlError("--from is for pictures, texts, tagged words and running text")
    try:
        conversion = replace(Conversion.of(request.base), headless=kind != "language")
    except ExpctlError as error:
        raise ExpctlError(f"{request.base}: {error}") from error
    return _PRETRAINED[kind](request, Base(conversion, request.experiment))


def _kind_of(request: StarterRequest) -> Kind:
    data, named = request.data, request.keys.get("format")
    suffix = Path(data.name.lower().removesuffix(".gz")).suffix
    if typed_format(data, request.keys) and request.task not in ("tagging", "language"):
        return "rows"
    if named == "audio" or (named is None and Audio.claims(str(data))):
        return "sounds"
    if data.is_dir() or suffix == ".map" or named == "image":
        return "pictures"
    if suffix == ".numbers":
        raise ExpctlError(f"it does not read {data}; save the table as CSV or .xlsx")
    if suffix in _OTHER_FORMATS or named not in (None, "csv", "uci", "text"):
        raise ExpctlError(
            f"it does not read {named or suffix} files; run `expctl init` alone, and "
            "change that experiment's reader as `expctl --help reader` says"
        )
    if request.task == "language" or (request.task is None and _is_plain_text(request, suffix)):
        return "language"
    if request.task == "tagging" or (request.task is None and _is_tagged(request, suffix)):
        return "tags"
    return "rows"


def _for_rows(request: StarterRequest) -> Starter:
    if request.forecast is not None:
        return for_forecast(request, request.forecast)
    table = survey_table(request)
    return for_text(table) if table.free_text else for_table(table)


_FROM_SCRATCH: dict[Kind, Callable[[StarterRequest], Starter]] = {
    "rows": _for_rows,
    "sounds": for_sounds,
    "pictures": for_pictures,
    "language": for_language_model,
    "tags": for_sentences,
}
_PRETRAINED: dict[Kind, Callable[[StarterRequest, Base], Starter]] = {
    "rows": texts.for_texts,
    "pictures": pictures.for_pictures,
    "language": language.for_language,
    "tags": tags.for_tags,
}


def _is_plain_text(request: StarterRequest, suffix: str) -> bool:
    """Whether a file is prose, and neither its name nor the user speaks of columns."""
    keys = {key: value for key, value in request.keys.items() if key != "encoding"}
    of_columns = request.labels or request.forecast or keys not in ({}, {"format": "text"})
    if of_columns or suffix in (*_TAGGED, *Csv.suffixes, *Uci.suffixes):
        return False
    return is_prose(request.data, request.encoding)


def _is_tagged(request: StarterRequest, suffix: str) -> bool:
    """Whether a file holds a token on each line. Refuses one that could as well be a table."""
    if "format" in request.keys or suffix in _TAGGED:
        return request.keys.get("format", "text") == "text"
    layout = TokenLayout.of(str(request.data), request.encoding)
    in_groups = layout.width > 1 and FEWEST_RECORDS <= layout.sentences <= layout.tokens / 2
    if in_groups and not layout.ud and suffix not in (".csv", ".data"):
        raise ExpctlError(
            f"empty lines part the rows of {request.data} into groups. If it holds tagged "
            "sentences, add --task tagging; if it is a table, add --task classification or "
            "regression; and for running text, --task language"
        )
    return in_groups and layout.ud
