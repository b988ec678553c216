"""The file formats. Another package adds one through the entry-point group `expctl.formats`.

Every format is imported to check a config, so each imports pyarrow or Pillow only to read.
"""

from typing import Any

from expctl.core.plugins import Registry
from expctl.data.format import Format

FORMATS: Registry[type[Format[Any, Any]]] = Registry(
    "expctl.formats",
    {
        "ctf": "expctl.data.formats.ctf.format:Ctf",
        "csv": "expctl.data.formats.table.delimited.csv:Csv",
        "parquet": "expctl.data.formats.table.parquet.format:Parquet",
        "json": "expctl.data.formats.table.grids.json_format:Json",
        "excel": "expctl.data.formats.table.grids.excel:Excel",
        "npz": "expctl.data.formats.arrays.npz:Npz",
        "idx": "expctl.data.formats.arrays.idx:Idx",
        "audio": "expctl.data.formats.audio.format:Audio",  # before image, which takes any folder
        "image": "expctl.data.formats.image.format:Images",
        "text": "expctl.data.formats.text.format:Text",
        "uci": "expctl.data.formats.table.delimited.uci:Uci",
        "cbf": "expctl.data.formats.cbf:Cbf",
        "htk": "expctl.data.formats.htk.format:Htk",
    },
)
