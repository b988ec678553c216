name: plain
command: [prepare, train]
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
  learning_rate: 0.1
  keep_checkpoints: 1
prepare:
  action: edit
  model_path: null
  steps:
  - lora:
      parameters: h.W
      rank: 1
train:
  init_from: ${run_dir}/prepare.safetensors
  init_graph: true
run_dir: whole/lora
