"""Tells which kind of data a path holds: a table, pictures or tagged sentences."""

from pathlib import Path

from expctl.core.errors import ExpctlError
from expctl.data.formats.text.lines import TokenLayout
from expctl.starters.experiment import FEWEST_RECORDS, Starter
from expctl.starters.pictures import for_pictures
from expctl.starters.request import StarterRequest
from expctl.starters.sentences import for_sentences
from expctl.starters.tables.dialect import typed_format
from expctl.starters.tables.experiment import for_table
from expctl.starters.tables.survey import survey_table

_TAGGED = (".conll", ".conllu", ".iob", ".iob2", ".bio")
_OTHER_FORMATS = (".ctf", ".cbf", ".npz", ".scp")


def starter_for(request: StarterRequest) -> Starter:
    data, named = request.data, request.keys.get("format")
    suffix = Path(data.name.lower().removesuffix(".gz")).suffix
    if typed_format(data, request.keys) and request.task != "tagging":
        return for_table(survey_table(request))
    if data.is_dir() or suffix == ".map" or named == "image":
        request.refuse_table_flags()
        return for_pictures(request)
    if suffix == ".numbers":
        raise ExpctlError(f"it does not read {data}; save the table as CSV or .xlsx")
    if suffix in _OTHER_FORMATS or named not in (None, "csv", "uci", "text"):
        raise ExpctlError(
            f"it does not read {named or suffix} files; run `expctl init` alone, and "
            "change that experiment's reader as `expctl --help reader` says"
        )
    if request.task == "tagging" or (request.task is None and _is_tagged(request, suffix)):
        request.refuse_table_flags()
        return for_sentences(request)
    return for_table(survey_table(request))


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
            "regression"
        )
    return in_groups and layout.ud
