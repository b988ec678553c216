# Adam, which has a momentum of its own: beta1.
optimizer: adam
learning_rate: 0.003
momentum: null
momentum_time_constant: null
