# From a word's letters to its phonemes: an encoder-decoder of LSTMs with attention.
#   expctl benchmarks/cmudict/pronounce.yaml vars.data=<folder with cmudict.*.tsv.gz>
command: [train, generate]
vars:
  data: ???
reader:
  files:
    train: ${vars.data}/cmudict.train.tsv.gz
    validation: ${vars.data}/cmudict.validation.tsv.gz
    test: ${vars.data}/cmudict.test.tsv.gz
  streams:
    letters: {columns: word, tokenizer: char, sequence: letter_steps}
    before: {columns: phonemes, tokenizer: word}
    phonemes: {next_of: before}
network:
  vars: {encoder: 128, decoder: 256}
  nodes:
    embedded: embedding(letters, 64, init=normal)
    forward: lstm(embedded, encoder)
    backward: lstm(embedded, encoder, reverse=true)
    lower: concat([forward, backward])
    upper: lstm(dropout(lower, 0.1), 2 * encoder, reverse=true)
    memory: lower + upper
    state: lstm(embedding(before, 64, init=normal), decoder, initial=first(upper))
    context: attend(dense(state, 2 * encoder), memory, memory, heads=2)
    mixed: tanh(dense(concat([state, context]), decoder))
    z: dense(dropout(mixed, 0.1), phonemes.dim)
    ce: cross_entropy_with_softmax(phonemes, z)
    err: classification_error(phonemes, z)
  criterion: ce
  metrics: [err]
  outputs: [z]
sgd:
  optimizer: adam
  max_epochs: 5
  minibatch_size: 1024
  learning_rate: {peak: 0.005, warmup: 0.2, decay: cosine}
  keep_checkpoints: 1
generate:
  method: beam
  max_length: 32
