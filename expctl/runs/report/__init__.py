"""report.html: one file that works offline, for a run, a sweep or any set of runs."""
