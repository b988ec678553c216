# @package _global_
# SimCLR: an encoder learns, with no labels, to match two distorted views of a handwritten digit
# among those of the minibatch. A linear probe tells how well its features show the digit.
name: contrastive
command: [train, test]
objective: validation.err
reader:
  files:
    train: ${bundled_data}/digits.csv
  holdout: {validation: 0.1, test: 0.2}
  streams:
    image: {columns: rest, shape: [8, 8]}
    labels: {columns: [digit], categorical: true}
network:
  macros:
    view(x): cutout(x, 3) + 0.3 * random_normal(x)  # each call draws its own
    encoder(x):
      shared: true
      nodes:
        h: relu(dense(x, 128))
      output: dense(h, 32)
  nodes:
    x: image / 16
    a: encoder(view(x))
    b: encoder(view(x))
    matching: (contrastive(a, b, 0.3) + contrastive(b, a, 0.3)) / 2
    features: encoder(x)
    z: dense(stop_gradient(features), labels.dim)  # so the labels teach the probe alone
    loss: matching + cross_entropy_with_softmax(labels, z)
    err: classification_error(labels, z)
  criterion: loss
  metrics: [matching, err]
  outputs: [features]
sgd:
  optimizer: adam
  max_epochs: 30
  minibatch_size: 64
  learning_rate: {peak: 0.01, warmup: 1}
