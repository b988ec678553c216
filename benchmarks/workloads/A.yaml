# A tiny MLP on two made-up features.
vars: {data: "???"}  # the folder that benchmarks/data.py wrote
reader:
  files:
    train: ${vars.data}/A.npz
    test: ${vars.data}/A.npz
  streams:
    x: {shape: [2]}
    y: {categorical: true}
network:
  nodes:
    h1: sigmoid(dense(x, 50))
    h2: sigmoid(dense(h1, 50))
    z: dense(h2, 2)
    ce: cross_entropy_with_softmax(y, z)
    err: classification_error(y, z)
  criterion: ce
  metrics: [err]
  outputs: [z]
sgd: {max_epochs: 3, minibatch_size: 25, learning_rate: 0.1, momentum: 0.9, unit_gain: false}
