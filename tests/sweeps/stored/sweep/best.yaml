# Trial 0, the best of its sweep.
name: tiny
command: [train, test]
reader:
  files:
    train: /lab/tiny.ctf
  holdout:
    validation: 0.25
    test: 0.25
  streams:
    x:
      shape: [2]
    labels:
      shape: [2]
network:
  vars:
    hidden: 4
  nodes:
    h: tanh(dense(x, hidden))
    z: dense(h, 2)
    ce: cross_entropy_with_softmax(labels, z)
    err: classification_error(labels, z)
  criterion: ce
  metrics: [err]
  outputs: [z]
sgd:
  max_epochs: 3
  minibatch_size: 8
  learning_rate: 0.5
  momentum: 0.9
seed: 1
