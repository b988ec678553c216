# @package _global_
# Estimate the batch-norm statistics of the model at model_path afresh.
command: [bnstat]

# bnstat:
#   data: train              # the data set
#   epoch_size: 0            # use only so many samples; 0 is all
#   output_model_path: null  # default: ${run_dir}/bnstat.safetensors
