"""The parts of Hydra's and OmegaConf's grammars that they do not make public."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from hydra.core.override_parser.types import Override
from omegaconf import grammar_parser
from omegaconf.grammar_visitor import GrammarVisitor

_parsed = lru_cache(maxsize=4096)(grammar_parser.parse)


def evaluate_interpolation(
    text: str, reference: Callable[[str], Any], call: Callable[[str, tuple[Any, ...]], Any]
) -> Any:
    """The value of a text in which `reference` answers `${key}`, and `call` answers `${f:x}`."""
    visitor = GrammarVisitor(
        node_interpolation_callback=lambda key, _memo: reference(key),
        resolver_interpolation_callback=lambda name, args, **_: call(name, args),
        memo=None,
    )
    return visitor.visit(_parsed(text))


def plain_value(parsed: Any) -> Any:
    """A value of Hydra's override grammar as lists, dicts and scalars, with quotes removed."""
    return Override._convert_value(parsed)
