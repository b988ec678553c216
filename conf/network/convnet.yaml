# A small classifier of images: `features` is [height, width, channels].
vars:
  filters: 16
  hidden: 64
nodes:
  x: (features - reduce_mean(mean(features))) / reduce_max(mean(features))
  c1: relu(batch_norm(conv(x, filters, 3, pad=true, bias=false), time_constant=500))
  c2: max_pool(relu(conv(c1, 2 * filters, 3, pad=true)), 2)
  h: relu(dense(dropout(c2, rate=0.3), hidden))
  z: dense(h, labels.dim)
  ce: cross_entropy_with_softmax(labels, z)
  err: classification_error(labels, z)
criterion: ce
metrics: [err]
outputs: [z]
