# CNTK's binary format. Add, for example:
#   files: {train: train.cbf}
#   streams:
#     features: {sequence: true}
#     labels: {sparse: true}
format: cbf
