"""The libraries that come only with an extra."""

from importlib.util import find_spec

from expctl.core.errors import ExpctlError


def require(module: str, extra: str, purpose: str) -> None:
    """Raise an `ExpctlError` that names the extra, unless its module can be imported."""
    if find_spec(module) is None:
        package = module.replace("_", "-")
        raise ExpctlError(
            f"{purpose} needs the {package} package; install expctl with its {extra} extra"
        )
