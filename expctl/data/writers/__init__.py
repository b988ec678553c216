"""Writers put nodes' values into files, a minibatch at a time."""

from expctl.core.plugins import Registry
from expctl.data.writers.base import Writer

WRITERS: Registry[type[Writer]] = Registry(
    "expctl.writers",
    {
        "text": "expctl.data.writers.text:TextWriter",
        "csv": "expctl.data.writers.csv:CsvWriter",
        "npz": "expctl.data.writers.npz:NpzWriter",
        "parquet": "expctl.data.writers.parquet:ParquetWriter",
        "ctf": "expctl.data.writers.ctf:CtfWriter",
    },
)
