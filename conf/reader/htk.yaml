# Speech features with a label for each frame. Add, for example:
#   files:
#     train: {scp: train.scp, mlf: train.mlf}
#   streams:
#     features: {context: [5, 5]}
#     labels: {categorical: true, label_mapping_file: states.list}
format: htk
