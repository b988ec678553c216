"""What a training keeps on disk, and whether it may go on from there."""
