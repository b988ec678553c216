# RMSProp as CNTK defines it.
optimizer: rmsprop
learning_rate: 0.1
momentum: null
momentum_time_constant: null
