"""Parsing a file once, and keeping the result in the cache."""
