"""A run's folder: results, logs, provenance, progress and reports."""
