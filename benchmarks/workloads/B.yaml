# An MLP on Fashion-MNIST.
vars: {data: "???"}  # the folder that benchmarks/data.py wrote
reader:
  files:
    train: ${vars.data}/B.npz
    test: ${vars.data}/B.npz
  streams:
    x: {shape: [784]}
    y: {categorical: true}
network:
  nodes:
    h: relu(dense(x, 200))
    z: dense(h, 10)
    ce: cross_entropy_with_softmax(y, z)
    err: classification_error(y, z)
  criterion: ce
  metrics: [err]
  outputs: [z]
sgd: {max_epochs: 3, minibatch_size: 64, learning_rate: 0.01, momentum: 0.9, unit_gain: false}
