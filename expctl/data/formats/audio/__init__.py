"""Sound files, in a folder for each class or in a map file."""
