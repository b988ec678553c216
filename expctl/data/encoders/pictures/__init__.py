"""Pictures as a network takes them: cropped, scaled, and in training changed at random."""
