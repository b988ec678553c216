"""`sgd.auto_adjust`: choosing the rate and the minibatch size while training."""
