"""What actions are given to check themselves and to run."""
