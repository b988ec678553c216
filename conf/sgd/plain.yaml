# SGD with no momentum.
optimizer: sgd
learning_rate: 0.1
momentum: null
momentum_time_constant: null
