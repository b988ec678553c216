"""Models and configs of other tools."""
