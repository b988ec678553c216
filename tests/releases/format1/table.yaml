command: [train, test]
seed: 3
precision: double
cpu_threads: 1
reader:
  files:
    train: ${config_dir}/table.csv
  holdout: {validation: 0.2, test: 0.2}
  streams:
    x: {columns: rest}
    site: {categorical: true}
    kind: {categorical: true}
network:
  nodes:
    z: dense(relu(batch_norm(dense(normalize(x), 4) + dense(site, 4))), kind.dim)
    ce: cross_entropy_with_softmax(kind, z)
    err: classification_error(kind, z)
  criterion: ce
  metrics: [err]
  outputs: [z]
sgd: {max_epochs: 4, minibatch_size: 6, learning_rate: 0.1}
