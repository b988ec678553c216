"""`convert_dbn` and `export_dbn`, and the DBN file that they read and write."""
