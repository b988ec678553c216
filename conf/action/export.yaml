# @package _global_
# Export the outputs of the model at model_path.
command: [export]

# export:
#   output_path: null  # an .onnx file or a folder; default: ${run_dir}/export.onnx
#   format: null       # onnx or saved_model; default: by output_path
#   output_nodes: []   # default: the network's outputs
#   inputs: streams    # raw: the ONNX file takes columns, words or pixels, and encodes them
