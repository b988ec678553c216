"""Where the bundled configs and data are."""

from importlib import resources
from pathlib import Path

BUNDLED = Path(str(resources.files("expctl.conf")))
BUNDLED_DATA = BUNDLED / "data"
