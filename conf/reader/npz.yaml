# NumPy arrays, as numpy.savez writes them. Add, for example:
#   files: {train: train.npz}
#   streams:
#     features: {alias: x}
#     labels: {alias: y, categorical: true}
format: npz
