# A residual MLP with layer norm and GELU on the first 10,000 images of Fashion-MNIST.
vars: {data: "???"}  # the folder that benchmarks/data.py wrote
reader:
  files:
    train: ${vars.data}/G.npz
    test: ${vars.data}/G.npz
  streams:
    x: {shape: [784]}
    y: {categorical: true}
network:
  macros:
    block(u): u + dense(gelu(dense(layer_norm(u), 256)), 128)
  nodes:
    h: block(block(block(dense(x, 128))))
    z: dense(layer_norm(h), 10)
    ce: cross_entropy_with_softmax(y, z)
    err: classification_error(y, z)
  criterion: ce
  metrics: [err]
  outputs: [z]
sgd: {max_epochs: 3, minibatch_size: 128, learning_rate: 0.01, momentum: 0.9, unit_gain: false}
