# @package _global_
# Write model_path from a DBN file. Needs dbn_path.
command: [convert_dbn]

# convert_dbn:
#   dbn_path: model.dbn
