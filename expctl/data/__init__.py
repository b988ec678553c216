"""Data sets as NumPy arrays: readers, minibatch order and writers."""
