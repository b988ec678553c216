# A classifier of sequences: `features` is a sequence, and `labels` has one value for each.
vars:
  hidden: 64
nodes:
  h: lstm(normalize(features), hidden)
  z: dense(last(h), labels.dim)
  ce: cross_entropy_with_softmax(labels, z)
  err: classification_error(labels, z)
criterion: ce
metrics: [err]
outputs: [z]
