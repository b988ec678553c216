"""Where trials run: in worker processes, or as a launcher's jobs."""
