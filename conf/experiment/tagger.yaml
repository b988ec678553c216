# @package _global_
# A tagger: which words of a synthetic travel request name the origin, destination, stop or day.
defaults:
  - /sgd: adam

name: tagger
command: [train, test]
objective: validation.err
reader:
  files:
    train: ${bundled_data}/trips.ctf.gz
  holdout: {validation: 0.1, test: 0.1}
  streams:
    words: {alias: word, shape: [37], sparse: true, sequence: true}
    tags: {alias: tag, shape: [5], sparse: true, sequence: true}
network:
  vars:
    hidden: 32
  nodes:
    h: lstm(embedding(words, 16), hidden)
    z: dense(h, tags.dim)
    ce: cross_entropy_with_softmax(tags, z)
    err: classification_error(tags, z)
  criterion: ce
  metrics: [err]
  outputs: [z]
sgd:
  max_epochs: 5
  minibatch_size: 256  # in words
  learning_rate: 0.01
