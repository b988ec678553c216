"""Setting runs and models side by side."""
