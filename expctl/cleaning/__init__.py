"""What `expctl clean` can remove without loss, and removing it."""
