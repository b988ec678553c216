# @package _global_
# Write the model at model_path, of dense sigmoid layers, as a DBN file.
command: [export_dbn]

# export_dbn:
#   dbn_path: null  # default: ${run_dir}/export_dbn.dbn
