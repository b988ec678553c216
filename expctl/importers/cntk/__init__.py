"""Importers for CNTK's configs and models."""
