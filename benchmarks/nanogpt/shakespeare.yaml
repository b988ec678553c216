# nanoGPT's recipe for a CPU: a GPT of 0.8 million parameters that predicts the next character.
#   expctl benchmarks/nanogpt/shakespeare.yaml vars.text=<the text, plain or gzipped>
command: [train]
objective: validation.ce
vars:
  text: ???
reader:
  format: text
  files: {train: "${vars.text}"}
  holdout: {validation: 0.1}
  split: {time: true}  # the last tenth
  streams:
    tokens: {tokenizer: char, block: 64}
    next: {next_of: tokens}
network:
  vars: {layers: 4, heads: 4, width: 128}
  macros:
    block(x):
      nodes:
        n: layer_norm(x, bias=false)
        a: x + attention(n, n, heads, causal=true)
        up: gelu(linear(layer_norm(a, bias=false), 4 * width, bias=false))
      output: a + linear(up, width, bias=false)
  nodes:
    e: embedding(tokens, width)
    places: parameter([64, width])
    h: repeat(block, layers, e + gather(places, sequence_position(e)))
    z: layer_norm(h, bias=false) @ transpose(e.W)
    ce: cross_entropy_with_softmax(next, z)
  criterion: ce
  outputs: [z]
sgd:
  optimizer: adamw
  beta2: 0.99
  weight_decay: 0.1
  learners:
    - {parameters: "*.scale", weight_decay: 0}  # only matrices decay
  minibatch_records: 12
  max_steps: 2000
  validate_every: 500
  learning_rate: {peak: 0.001, warmup_steps: 100, final: 0.0001}
  clip_by: global_norm
  clip_threshold: 1
