# @package _global_
# Draw the model at model_path; with model_path=null, `network`.
command: [plot]

# plot:
#   output_path: null  # .dot, .svg or .png; default: ${run_dir}/plot.dot
