"""Formats with named columns."""
