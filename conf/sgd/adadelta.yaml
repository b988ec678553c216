# Adadelta, which finds its own step sizes.
optimizer: adadelta
learning_rate: 1.0
momentum: null
momentum_time_constant: null
