"""What `expctl init` learns of a table, and the experiment that it writes for one."""
