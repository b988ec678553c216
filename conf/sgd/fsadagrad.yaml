# CNTK's FSAdaGrad: momentum on gradients that are scaled by their running size.
optimizer: fsadagrad
learning_rate: 0.003
momentum: 0.9
