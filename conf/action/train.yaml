# @package _global_
# Train `network` with `sgd`, saving each epoch beside model_path.
command: [train]

# train:
#   data: train       # the data set
#   init_from: null   # a model whose values to start from
#   init_graph: null  # true: train that model's graph, not `network`
