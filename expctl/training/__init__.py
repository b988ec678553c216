"""Training. `loop.py` is the place to start; the rest are the parts that it puts together."""
