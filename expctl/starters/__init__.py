"""What `expctl init` learns of data, and the experiment it writes: one file for each kind."""
