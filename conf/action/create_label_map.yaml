# @package _global_
# Write a stream's labels in sorted order, one on each line.
command: [create_label_map]

# create_label_map:
#   data: null         # default: test, or train if there is none
#   stream: null       # default: the only categorical stream
#   output_path: null  # default: the stream's label_mapping_file, or in the run's folder
