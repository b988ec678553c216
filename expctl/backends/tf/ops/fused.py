"""The ops that only this backend's rewrites make."""

from expctl.graph.functions import backend_op

memory = backend_op("memory")
"""A whole sequence as one value of its record."""
memory_length = backend_op("memory_length")
"""The number of steps in a record's `memory`."""
attend_dropping = backend_op("attend_dropping", random=True, pairs_steps=True)
"""`attend` with dropout, which alone needs a key."""
split = backend_op("split")
"""One of some slices that share a vector between them."""
two_products = backend_op("two_products")
"""(x @ table) @ weights."""
sigmoid_loss = backend_op("sigmoid_loss")
"""binary_cross_entropy(labels, sigmoid(z))."""
loop_product = backend_op("loop_product")
"""x @ weights within a loop, plus a third input if there is one."""
