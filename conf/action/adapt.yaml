# @package _global_
# Train a saved model further, held near its own outputs. Needs original_model_path.
command: [adapt]

# adapt:
#   original_model_path: original.safetensors
#   data: train           # the data set
#   reference_node: null  # the original's node of posteriors
#   kl_weight: 0          # 0 is plain training; 1 keeps the original's outputs
