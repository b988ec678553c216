"""HTK's speech features and labels."""
