# @package _global_
# A U-Net gives each pixel of a noisy synthetic picture its class: ground, disc, square, triangle
# or cross. The report shows pictures above their true and their predicted masks.
name: unet
command: [train, test, write]
objective: validation.f1
reader:
  files:
    train: ${bundled_data}/shapes.npz
  holdout: {validation: 0.1, test: 0.1}
  streams:
    image: {shape: [16, 16, 3]}
    mask: {shape: [16, 16]}
network:
  macros:
    stage(x, filters): relu(batch_norm(conv(x, filters, 3, pad=true, bias=false), time_constant=500))
    up(low, skip): stage(concat([resize(low, skip.shape[:2]), skip]), skip.shape[-1])
  nodes:
    noisy: clip(image / 255 + 0.05 * random_normal(image), 0, 1)
    full: stage(noisy, 8)
    half: stage(max_pool(full, 2), 16)
    quarter: stage(stage(max_pool(half, 2), 32), 32)
    z: linear(up(up(quarter, half), full), 5)
    truth: one_hot(mask, 5)
    ce: cross_entropy_with_softmax(truth, z) / mask.dim  # a mean over the pixels
    err: classification_error(truth, z)
    f1: f1(truth, z)  # the mean of the classes' Dice scores
  criterion: ce
  metrics: [err, f1]
  outputs: [z]
sgd:
  optimizer: adam
  max_epochs: 8
  minibatch_size: 16
  learning_rate: {peak: 0.02, warmup: 0.5}
write:
  writer: png
  output_nodes: [noisy, truth, z]
  format: {pixel_range: [0, 1], type: {truth: category, z: category}}
