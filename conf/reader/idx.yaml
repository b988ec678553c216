# MNIST's format, with a file for each stream. Add, for example:
#   files:
#     train: {features: train-images-idx3-ubyte.gz, labels: train-labels-idx1-ubyte.gz}
#   streams:
#     features: {shape: [28, 28, 1]}
#     labels: {categorical: true}
format: idx
