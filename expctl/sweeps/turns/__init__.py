"""Whose turn it is: trials in order, by halving, or to confirm the leaders."""
