# A small ResNet with batch norm on the first 2,048 images of Fashion-MNIST.
vars: {data: "???"}  # the folder that benchmarks/data.py wrote
reader:
  files:
    train: ${vars.data}/E.npz
    test: ${vars.data}/E.npz
  streams:
    x: {shape: [28, 28, 1]}
    y: {categorical: true}
network:
  macros:
    unit(u, n, size, stride): batch_norm(conv(u, n, size, stride=stride, pad=true, bias=false))
    block(u, shortcut, n, stride): relu(shortcut + unit(relu(unit(u, n, 3, stride)), n, 3, 1))
  nodes:
    stem: relu(unit(x, 16, 3, 1))
    b1: block(stem, stem, 16, 1)
    b2: block(b1, unit(b1, 32, 1, 2), 32, 2)
    b3: block(b2, unit(b2, 64, 1, 2), 64, 2)
    z: dense(global_avg_pool(b3), 10)
    ce: cross_entropy_with_softmax(y, z)
    err: classification_error(y, z)
  criterion: ce
  metrics: [err]
  outputs: [z]
sgd: {max_epochs: 3, minibatch_size: 64, learning_rate: 0.01, momentum: 0.9, unit_gain: false}
