# Softmax regression from the stream `features` to the stream `labels`.
nodes:
  z: dense(clip(normalize(features), -5, 5), labels.dim)
  ce: cross_entropy_with_softmax(labels, z)
  err: classification_error(labels, z)
criterion: ce
metrics: [err]
outputs: [z]
