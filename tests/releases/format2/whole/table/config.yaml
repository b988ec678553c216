name: table
command: [train, test]
seed: 3
precision: double
cpu_threads: 1
device: cpu
reader:
  files:
    train: ${config_dir}/table.csv
  holdout:
    validation: 0.2
    test: 0.2
  split:
    seed: 5
    group: plot
  streams:
    x:
      columns: [size, soil, sown]
      text_columns: [soil]
      date_columns: [sown]
      missing: mean
    note:
      tokenizer: bpe
      shape: [24]
    kind:
      categorical: true
network:
  nodes:
    numbers: dense(piecewise_linear(x, bins=2), 3) + dense(normalize(x), 3)
    words: sequence_mean(embedding(note, 3))
    z: dense(dropout(batch_norm(numbers + words), 0.1), kind.dim)
    ce: cross_entropy_with_softmax(kind, z)
    area: auc(kind, z)
  criterion: ce
  metrics: [area]
  outputs: [z]
sgd:
  optimizer: adamw
  max_epochs: 4
  minibatch_records: 8
  learning_rate:
    peak: 0.03
    warmup_steps: 2
  average: 0.5
run_dir: whole/table
