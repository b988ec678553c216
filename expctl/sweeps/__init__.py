"""Sweeps: trials, their workers, search and the summary."""
