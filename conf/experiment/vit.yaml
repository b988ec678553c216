# @package _global_
# A vision transformer: each handwritten digit is cut into patches, which attend to one another.
name: vit
command: [train, test]
objective: validation.err
reader:
  files:
    train: ${bundled_data}/digits.csv
  holdout: {validation: 0.1, test: 0.2}
  streams:
    image: {columns: rest, shape: [8, 8, 1]}
    labels: {columns: [digit], categorical: true}
network:
  vars: {patch: 4, layers: 2, heads: 4, width: 32}
  macros:
    block(x):  # x is [patches, width], so `linear` and not `dense`
      nodes:
        n: layer_norm(x)
        a: x + attention(n, n, heads)
        up: gelu(linear(layer_norm(a), 2 * width))
      output: a + linear(up, width)
  nodes:
    patches: reshape(conv(image / 16, width, patch, stride=patch), [-1, width])
    places: parameter(patches.shape)
    h: repeat(block, layers, patches + places)
    z: dense(reduce_mean(layer_norm(h), axis=0), labels.dim)
    ce: cross_entropy_with_softmax(labels, z, smoothing=0.1)
    err: classification_error(labels, z)
  criterion: ce
  metrics: [err]
  outputs: [z]
sgd:
  optimizer: adamw
  max_epochs: 15
  minibatch_size: 32
  learning_rate: {peak: 0.01, warmup: 1}
