"""The file formats. Another package adds one through the entry-point group `expctl.formats`.

Every format is imported to check a config, so each imports pyarrow or Pillow only to read.
"""

from typing import Any

from expctl.core.plugins import Registry
from expctl.data.format import Format

FORMATS: Registry[type[Format[Any, Any]]] = Registry(
    "expctl.formats",
    {
        "ctf": "expctl.data.formats.ctf:Ctf",
        "csv": "expctl.data.formats.csv:Csv",
        "parquet": "expctl.data.formats.parquet:Parquet",
        "npz": "expctl.data.formats.npz:Npz",
        "idx": "expctl.data.formats.idx:Idx",
        "image": "expctl.data.formats.image:Images",
        "text": "expctl.data.formats.text:Text",
        "uci": "expctl.data.formats.uci:Uci",
        "cbf": "expctl.data.formats.cbf:Cbf",
        "htk": "expctl.data.formats.htk:Htk",
    },
)
