"""What a sweep shows and leaves: its ranking, summary and report."""
