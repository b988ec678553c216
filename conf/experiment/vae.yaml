# @package _global_
# A variational autoencoder of handwritten digits. The report shows digits above their
# reconstructions, and new ones that the decoder makes of noise.
name: vae
command: [train, test, write]
objective: validation.loss
reader:
  files:
    train: ${bundled_data}/digits.csv
  holdout: {validation: 0.1, test: 0.1}
  streams:
    image: {columns: rest, exclude: [digit], shape: [8, 8]}
network:
  vars: {latent: 8, hidden: 128}
  macros:
    decoder(code):
      shared: true  # both calls below have the same parameters
      nodes:
        h: relu(dense(code, hidden))
      output: sigmoid(reshape(dense(h, 64), [8, 8]))
  nodes:
    x: image / 16
    h: relu(dense(x, hidden))
    mu: dense(h, latent)
    log_variance: dense(h, latent)
    reconstruction: decoder(mu + exp(log_variance / 2) * random_normal(mu))
    sample: decoder(random_normal([latent]))
    error: squared_error(x, reconstruction)
    kl: reduce_sum(square(mu) + exp(log_variance) - 1 - log_variance) / 2
    loss: error / (2 * 0.2**2) + kl  # −ELBO but for a constant, if pixels have noise of 0.2
  criterion: loss
  metrics: [error, kl]
  outputs: [x, reconstruction, sample]
sgd:
  optimizer: adam
  max_epochs: 30
  minibatch_size: 64
  learning_rate: {peak: 0.01, warmup: 1}
write:
  writer: png
  format: {pixel_range: [0, 1]}
