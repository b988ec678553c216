# @package _global_
# Change the model at model_path. Needs steps: see docs/edit.md.
command: [edit]

# edit:
#   steps: [{freeze: 'hidden*'}, {replace: {z: 'dense(hidden, 10)'}}]
#   output_model_path: null  # default: ${run_dir}/edit.safetensors
