# Slot tagging on ATIS with an LSTM.
#   expctl benchmarks/atis/tagger.yaml vars.data=<folder with train.ctf.gz and test.ctf.gz>
command: [train, test]
vars:
  data: ???
reader:
  format: ctf
  files:
    train: ${vars.data}/train.ctf.gz
    test: ${vars.data}/test.ctf.gz
  holdout: {validation: 0.1}
  streams:
    words: {alias: S0, shape: [943], sparse: true, sequence: true}
    slots: {alias: S2, shape: [129], sparse: true, sequence: true}
network:
  vars: {hidden: 300}
  nodes:
    h: lstm(embedding(words, 150), hidden)
    z: dense(h, slots.dim)
    ce: cross_entropy_with_softmax(slots, z)
    err: classification_error(slots, z)
  criterion: ce
  metrics: [err]
  outputs: [z]
sgd:
  optimizer: adam
  max_epochs: 6
  minibatch_size: 256
  learning_rate: {peak: 0.01, warmup: 0.2, decay: cosine}
  keep_checkpoints: 1
