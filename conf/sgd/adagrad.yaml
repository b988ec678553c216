# AdaGrad as CNTK defines it.
optimizer: adagrad
learning_rate: 0.1
momentum: null
momentum_time_constant: null
