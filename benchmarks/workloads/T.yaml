# A small GPT on made-up text: 12 records of 64 tokens to a minibatch.
vars: {data: "???"}  # the folder that benchmarks/data.py wrote
reader:
  files:
    train: ${vars.data}/T.npz
    test: ${vars.data}/T.npz
  streams:
    x: {shape: [65], sparse: true, sequence: true}
    y: {shape: [65], sparse: true, sequence: true}
network:
  macros:
    block(u):
      nodes:
        seen: layer_norm(u)
        mixed: u + attention(seen, seen, heads=4, causal=true)
      output: mixed + dense(gelu(dense(layer_norm(mixed), 512)), 128)
  nodes:
    tokens: parameter([65, 128])
    positions: parameter([64, 128])
    h: repeat(block, 4, x @ tokens + gather(positions, sequence_position(x)))
    z: layer_norm(h) @ transpose(tokens)
    ce: cross_entropy_with_softmax(y, z)
  criterion: ce
  outputs: [z]
sgd:
  max_epochs: 3
  minibatch_records: 12
  optimizer: adamw
  learning_rate: 0.001
  weight_decay: 0.01
  clip_by: global_norm
  clip_threshold: 1
