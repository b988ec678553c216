# @package _global_
# Shrink the model at model_path, by making each matrix the product of two thin ones.
command: [svd]

# svd:
#   keep: {".*": 0.4}        # regular expression: share of the singular values' sum
#   align: 8                 # ranks are multiples of this
#   output_model_path: null  # default: ${run_dir}/svd.safetensors
