"""CNTK's text format."""
