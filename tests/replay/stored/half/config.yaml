name: tiny
command: [train, test]
reader:
  files:
    train: train.npz
    test: ${config_dir}/test.npz
  holdout:
    validation: 0.25
  streams:
    x:
      shape: [3]
    y:
      shape: [2]
network:
  nodes:
    h: dropout(tanh(dense(x, 4)), rate=0.1)
    z: dense(h, 2)
    ce: cross_entropy_with_softmax(y, z)
    err: classification_error(y, z)
  criterion: ce
  metrics: [err]
  outputs: [z]
sgd:
  max_epochs: 4
  minibatch_size: 8
  learning_rate: 0.3
  momentum: 0.9
run_dir: half
test:
  model_path: best:train
