"""Reading the columns that the keys of a split name."""
