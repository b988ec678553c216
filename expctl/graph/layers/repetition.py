"""The signature of `repeat`. Its first argument is a function, so expressions expand it."""

from typing import Annotated

from pydantic import Field

from expctl.graph.functions import Misuse, layer
from expctl.graph.symbols import Scope, Symbol


@layer()
def repeat(net: Scope, f: str, n: Annotated[int, Field(ge=0, le=1000)], x: Symbol) -> Symbol:
    """The macro or layer f applied n times, each time to the last result and any further arguments.

    In `h: repeat(block, 12, e)` the copies are `h.0` to `h.11`, each with its own parameters.
    """
    raise Misuse("repeat is for expressions; in Python, write a loop")
