# Pictures in a folder for each class, or listed in a map file. Add, for example:
#   files: {train: photos/train}
#   streams:
#     features: {shape: [64, 64, 3], side_ratio: 0.875, crop: random, flip: true}
#     labels: {categorical: true}
format: image
