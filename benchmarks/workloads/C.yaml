# A convnet on the first 10,000 images of Fashion-MNIST.
vars: {data: "???"}  # the folder that benchmarks/data.py wrote
reader:
  files:
    train: ${vars.data}/C.npz
    test: ${vars.data}/C.npz
  streams:
    x: {shape: [28, 28, 1]}
    y: {categorical: true}
network:
  nodes:
    c1: max_pool(relu(conv(x, 16, 5, pad=true)), 2)
    c2: max_pool(relu(conv(c1, 32, 3, pad=true)), 2)
    h: relu(dense(c2, 64))
    z: dense(h, 10)
    ce: cross_entropy_with_softmax(y, z)
    err: classification_error(y, z)
  criterion: ce
  metrics: [err]
  outputs: [z]
sgd: {max_epochs: 3, minibatch_size: 64, learning_rate: 0.01, momentum: 0.9, unit_gain: false}
