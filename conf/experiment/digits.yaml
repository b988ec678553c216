# @package _global_
# Handwritten digits of 8 x 8 pixels. The credit and licence are in data/README.md.
defaults:
  - /network: convnet
  - /sgd: momentum

name: digits
command: [train, test]
objective: validation.err
reader:
  files:
    train: ${bundled_data}/digits.csv
  holdout: {validation: 0.1, test: 0.2}
  streams:
    features: {columns: rest, shape: [8, 8, 1]}
    labels: {columns: [digit], categorical: true}
sgd:
  max_epochs: 15
  minibatch_size: 32
  learning_rate: {peak: 0.2, warmup: 1, epochs: 15, final: 0.005}  # up, then down along a cosine
