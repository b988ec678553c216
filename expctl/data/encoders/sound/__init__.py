"""Sound as its samples or its spectra."""
