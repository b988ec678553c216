"""Sentences, one to a line or in CoNLL's columns."""
