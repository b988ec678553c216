name: text
command: [train, test, generate]
seed: 3
precision: double
cpu_threads: 1
device: cpu
reader:
  format: text
  files:
    train: ${config_dir}/text.txt
  holdout:
    test: 0.2
  split:
    time: true
  streams:
    tokens:
      tokenizer: char
      block: 8
    next:
      next_of: tokens
network:
  macros:
    block(x): x + attention(rms_norm(x), x, 2, causal=true, rotary=true)
  nodes:
    e: embedding(tokens, 4)
    h: repeat(block, 2, e)
    z: h @ transpose(e.W)
    ce: cross_entropy_with_softmax(next, z)
  criterion: ce
  outputs: [z]
sgd:
  optimizer: muon
  max_steps: 8
  validate_every: 2
  minibatch_records: 4
  learning_rate: 0.02
  clip_by: global_norm
  clip_threshold: 1
  learners:
  - parameters: e.W
    optimizer: adamw
generate:
  prompt: oak
  max_length: 6
run_dir: whole/text
