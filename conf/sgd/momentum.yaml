# SGD with momentum.
optimizer: sgd
learning_rate: 0.1
momentum: 0.9
