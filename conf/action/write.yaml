# @package _global_
# Write the values of nodes of the model at model_path, for each record.
command: [write]

# write:
#   data: test            # the data set
#   output_nodes: []      # default: the network's outputs
#   output_path: null     # default: ${run_dir}/write; "-" is standard output
#   writer: text          # or csv, npz, parquet, ctf, png
#   format: {type: real}  # or category, sparse; see docs/write.md
#   input_columns: []     # csv, parquet: columns of the input to copy
#   sequence_keys: false  # also write each record's key
#   gradients: false      # also those of the one output node's sum
#   minibatch_size: null  # samples at a time; default: 2048, or fewer where a node is wide
#   epoch_size: 0         # write only so many samples; 0 is all
#   trace_nodes: {}       # values to log: {z: real}
