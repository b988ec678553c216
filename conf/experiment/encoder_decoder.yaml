# @package _global_
# An encoder-decoder with attention learns to reverse synthetic strings of digits.
# In train and test the decoder is given the true symbols so far; in generate, its own.
defaults:
  - /sgd: adam

name: encoder_decoder
command: [train, test]
objective: validation.err
reader:
  files:
    train: ${bundled_data}/reverse.ctf.gz
  holdout: {validation: 0.1, test: 0.1}
  streams:
    source: {shape: [10], sparse: true, sequence: source_steps}
    target: {shape: [11], sparse: true, sequence: target_steps}
network:
  vars:
    hidden: 48
  nodes:
    symbols: embedding(source, 16)
    memory: concat([symbols, gru(symbols, hidden, reverse=true)])
    state: gru(past_value(embedding(target, 16)), hidden)
    context: attention(state, memory)
    z: dense(concat([state, context]), target.dim)
    ce: cross_entropy_with_softmax(target, z)
    err: classification_error(target, z)
  criterion: ce
  metrics: [err]
  outputs: [z]
sgd:
  max_epochs: 10
  minibatch_size: 256  # in symbols
  learning_rate: 0.01
generate:
  end: 10
