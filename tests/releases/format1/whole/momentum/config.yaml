name: sequences
command: [train, test]
seed: 3
precision: double
cpu_threads: 1
reader:
  files:
    train: ${config_dir}/sequences.ctf
  holdout:
    validation: 0.2
    test: 0.2
  streams:
    x:
      shape: [3]
      sequence: true
    y:
      shape: [2]
network:
  nodes:
    h: tanh(dense(x, 4))
    z: dense(sequence_mean(attention(h, h, heads=2)), 2)
    ce: cross_entropy_with_softmax(y, z)
    err: classification_error(y, z)
  criterion: ce
  metrics: [err]
  outputs: [z]
sgd:
  max_epochs: 4
  minibatch_size: 24
  learning_rate: 0.8
  momentum: 0.5
run_dir: whole/momentum
