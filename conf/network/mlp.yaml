# A classifier with one hidden layer, from the stream `features` to the stream `labels`.
vars:
  hidden: 200
nodes:
  h: relu(dense(clip(normalize(features), -5, 5), hidden))
  z: dense(h, labels.dim)
  ce: cross_entropy_with_softmax(labels, z)
  err: classification_error(labels, z)
criterion: ce
metrics: [err]
outputs: [z]
