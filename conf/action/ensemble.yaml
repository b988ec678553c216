# @package _global_
# Make one model whose outputs are the mean of several models'. Needs models.
command: [ensemble]

# ensemble:
#   models: [outputs/sweep]  # paths, globs, or the folders of sweeps and runs
#   output_model_path: null  # default: ${run_dir}/ensemble.safetensors
