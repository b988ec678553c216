"""The files that training keeps beside `model_path`."""

import re
from pathlib import Path

_EPOCH = re.compile(r"(.*)\.epoch([1-9]\d*)")


def epoch_path(model_path: str | Path, epoch: int) -> Path:
    """`model.epoch3.safetensors` for `model.safetensors`."""
    path = Path(model_path)
    return path.with_name(f"{path.stem}.epoch{epoch}{path.suffix}")


def split_epoch(path: str | Path) -> tuple[Path, int] | None:
    """The inverse of `epoch_path`, or None for another kind of name."""
    path = Path(path)
    for stem, suffix in ((path.stem, path.suffix), (path.name, "")):
        if match := _EPOCH.fullmatch(stem):
            return path.with_name(match[1] + suffix), int(match[2])
    return None


def saved_epochs(model_path: str | Path) -> dict[int, Path]:
    """The epochs' models that exist, in order."""
    final = Path(model_path)
    beside = final.parent.iterdir() if final.parent.is_dir() else ()
    found = {
        split[1]: path for path in beside if (split := split_epoch(path)) and split[0] == final
    }
    return dict(sorted(found.items()))


def shared_path(model_path: str | Path) -> Path:
    """The file with the frozen weights of the epochs' models."""
    path = Path(model_path)
    return path.with_name(f"{path.stem}.shared-by-epochs{path.suffix}")


def epoch_files(path: str | Path) -> list[Path]:
    """All that exists of a model's epochs; or, given one epoch, what that needs beside it."""
    shared = shared_path((split_epoch(path) or (path,))[0])
    return [*saved_epochs(path).values(), *[shared] * shared.exists()]


def checkpoint_folder(model_path: str | Path) -> Path:
    """Any other suffix stays, or the models `rate0.1` and `rate0.3` would share a folder."""
    path = Path(model_path)
    return path.with_name(f"{path.name.removesuffix('.safetensors')}.checkpoints")
