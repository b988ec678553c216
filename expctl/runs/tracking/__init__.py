"""Sending runs and sweeps to MLflow, from their folders alone."""
