# A slot tagger on ATIS with a plain tanh recurrence in each direction.
vars: {data: "???"}  # the folder that benchmarks/data.py wrote
reader:
  files:
    train: ${vars.data}/H.npz
    test: ${vars.data}/H.npz
  streams:
    x: {shape: [943], sparse: true, sequence: true}
    y: {shape: [129], sparse: true, sequence: true}
network:
  nodes:
    e: embedding(x, 100)
    h: concat([rnn(e, 128), rnn(e, 128, reverse=true)])
    z: dense(h, 129)
    ce: cross_entropy_with_softmax(y, z)
    err: classification_error(y, z)
  criterion: ce
  metrics: [err]
  outputs: [z]
sgd: {max_epochs: 3, minibatch_size: 256, learning_rate: 0.1, momentum: 0.9, unit_gain: false}
