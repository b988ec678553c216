# @package _global_
# List the nodes and values of the model at model_path; with model_path=null, of `network`.
command: [dump_nodes]

# dump_nodes:
#   nodes: []             # names or regular expressions; default: all
#   print_values: true
#   print_metadata: true  # ops, inputs, shapes and attributes
#   output_path: null     # default: ${run_dir}/dump_nodes.txt; "-" is standard output
