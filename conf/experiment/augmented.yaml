# @package _global_
# A recipe for pictures: random crops, flips, mixup and averaged weights, on synthetic shapes.
# Crops, flips and mixing act in training only, so its loss is above validation's.
name: augmented
command: [train, test]
objective: validation.err
reader:
  files:
    train: ${bundled_data}/shapes.npz
  holdout: {validation: 0.1, test: 0.2}
  streams:
    image: {shape: [16, 16, 3]}
    label: {categorical: true}
network:
  macros:
    stage(x, filters): relu(group_norm(conv(x, filters, 3, pad=true), 4))
    mixup(x, share): share * x + (1 - share) * partner(x)
  nodes:
    share: 1 - square(random_uniform([])) / 2  # one draw, for a picture and its label
    x: mixup(random_flip(random_crop(image / 255, 2)), share)
    h: stage(max_pool(stage(max_pool(stage(x, 8), 2), 16), 2), 32)
    z: dense(global_avg_pool(h), label.dim)
    ce: cross_entropy_with_softmax(mixup(label, share), z)
    err: classification_error(label, z)
  criterion: ce
  metrics: [err]
  outputs: [z]
sgd:
  optimizer: adamw
  max_epochs: 10
  minibatch_size: 16
  learning_rate: 0.01
  average: 0.98  # validation and the saved model use a mean of about the last 50 updates
