# Adam with decoupled weight decay.
optimizer: adam
learning_rate: 0.003
weight_decay: 0.01
momentum: null
momentum_time_constant: null
