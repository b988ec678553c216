# SGD with Nesterov's momentum.
optimizer: nesterov
learning_rate: 0.1
momentum: 0.9
