# @package _global_
# A sequence classifier: an LSTM reads each handwritten digit row by row.
defaults:
  - /network: lstm
  - /sgd: adam

name: digit_rows
command: [train, test]
objective: validation.err
reader:
  files:
    train: ${bundled_data}/digit_rows.ctf.gz
  holdout: {validation: 0.1, test: 0.2}
  streams:
    features: {alias: row, shape: [8], sequence: true}
    labels: {alias: digit, shape: [10], sparse: true}
sgd:
  max_epochs: 15
  minibatch_size: 256  # in rows, so 32 digits
  learning_rate: 0.01
