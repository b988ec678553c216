"""What pictures and sound share: a file for each record, in folders or in a list."""
