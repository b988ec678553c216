"""All that is asked of Hydra, and every import of its private modules."""
