name: plain
command: train
precision: double
cpu_threads: 1
device: cpu
reader:
  files:
    train: ${config_dir}/table.csv
  holdout:
    validation: 0.3
  streams:
    x:
      columns: [size]
      missing: mean
    kind:
      categorical: true
network:
  nodes:
    h: tanh(dense(normalize(x), 2))
    z: dense(h, kind.dim)
    ce: cross_entropy_with_softmax(kind, z)
  criterion: ce
  outputs: [z]
sgd:
  max_epochs: 3
  minibatch_size: 8
  learning_rate: 1
  keep_checkpoints: 1
