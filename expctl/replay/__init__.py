"""Planning a stored run again, to resume it or to repeat it."""
