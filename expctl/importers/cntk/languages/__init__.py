"""The three ways in which a CNTK config describes a network."""
