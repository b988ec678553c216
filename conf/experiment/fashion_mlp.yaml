# @package _global_
# Fashion-MNIST, from Debian's dataset-fashion-mnist. For another folder, give vars.folder=PATH.
defaults:
  - /sgd: momentum

name: fashion_mlp
command: [train, test]
objective: validation.err
vars:
  folder: /usr/share/datasets/fashion-mnist
reader:
  format: idx
  files:
    train:
      features: ${vars.folder}/train-images-idx3-ubyte.gz
      labels: ${vars.folder}/train-labels-idx1-ubyte.gz
    test:
      features: ${vars.folder}/t10k-images-idx3-ubyte.gz
      labels: ${vars.folder}/t10k-labels-idx1-ubyte.gz
  holdout: {validation: 0.05}
  streams:
    features: {shape: [28, 28, 1]}
    labels: {shape: [10], categorical: true}
network:
  vars:
    hidden: 200
  nodes:
    h: relu(dense(features / 255, hidden))
    z: dense(h, labels.dim)
    ce: cross_entropy_with_softmax(labels, z)
    err: classification_error(labels, z)
  criterion: ce
  metrics: [err]
  outputs: [z]
sgd:
  max_epochs: 10
  minibatch_size: 64
  learning_rate: {peak: 0.3}  # falls to 0 along a cosine
