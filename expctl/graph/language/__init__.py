"""The expression language: from the text of `network` to primitive nodes."""
