"""Tables of delimited text: csv and uci."""
