"""A table of delimited text with no header, as in the UCI repository."""

from expctl.data.formats.table.delimited.csv import Csv
from expctl.data.formats.table.delimited.dialect import UCI_SEPARATORS


class Uci(Csv):
    suffixes = (".uci", ".data")
    separators = UCI_SEPARATORS
    usually_has_header = False
