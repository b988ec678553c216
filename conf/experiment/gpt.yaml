# @package _global_
# A GPT learns, one character at a time, to spell numbers: "742 is seven hundred forty two".
# Each number occurs once, so those of the test, and the prompt's, are new to it.
name: gpt
command: [train, test, generate]
objective: validation.ce
reader:
  format: text
  files:
    train: ${bundled_data}/numbers.txt
  holdout: {validation: 0.1, test: 0.1}
  split: {time: true}  # in file order
  streams:
    tokens: {tokenizer: char}  # a record for each line; for one long text, add `block: 64`
    next: {next_of: tokens}
network:
  vars: {layers: 2, heads: 4, width: 48}
  macros:
    block(x):
      nodes:
        n: rms_norm(x)
        a: x + attention(n, n, heads, causal=true, rotary=true)
        up: gelu(linear(rms_norm(a), 2 * width))
      output: a + linear(up, width)
  nodes:
    e: embedding(tokens, width)
    h: repeat(block, layers, e)
    z: rms_norm(h) @ transpose(e.W)  # the embedding serves twice
    ce: cross_entropy_with_softmax(next, z)
  criterion: ce
  outputs: [z]
sgd:
  optimizer: adamw
  minibatch_records: 16
  max_steps: 400
  validate_every: 100
  learning_rate: {peak: 0.01, warmup_steps: 30}
  clip_by: global_norm
  clip_threshold: 1
generate:
  prompt: 362 is
