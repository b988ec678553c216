# @package _global_
# A GAN draws handwritten digits. Its two losses do not fall, because each player answers the
# other: judge it by the report, which shows real digits above drawn ones.
name: gan
command: [train, write]
reader:
  files:
    train: ${bundled_data}/digits.csv
  streams:
    image: {columns: rest, exclude: [digit], shape: [8, 8]}
network:
  vars: {latent: 16, hidden: 128}
  macros:
    mlp(x, outputs):
      nodes:
        a: leaky_relu(dense(x, hidden), 0.2)
        b: leaky_relu(dense(a, hidden), 0.2)
      output: dense(b, outputs)
    critic(x):  # the logit that a picture is real
      shared: true
      output: mlp(x + 0.1 * random_normal(x), 1)  # the noise keeps it from winning outright
  nodes:
    real: image / 16
    generator: mlp(random_normal([latent]), 64)
    drawn: sigmoid(reshape(generator, [8, 8]))
    verdict: critic(drawn)
    critic_loss: softplus(-critic(real)) + softplus(verdict)
    generator_loss: softplus(-verdict)
  criterion: generator_loss
  outputs: [real, drawn]
sgd:
  optimizer: adam
  beta1: 0.5
  learning_rate: 0.002
  minibatch_size: 64
  max_steps: 3000
  validate_every: 500
  average: 0.99  # the saved generator is a mean of recent ones
  learners:
    # The critic moves first, by its own loss. Then the rest follow the network's criterion.
    - {parameters: "critic.*", criterion: critic_loss}
write:
  data: train
  epoch_size: 256
  writer: png
  format: {pixel_range: [0, 1]}
