# @package _global_
# Score the model at model_path.
command: [test]

# test:
#   data: test            # the data set
#   eval_nodes: []        # default: the criterion and the metrics
#   confusion: false      # also a confusion matrix, precision, recall and F1
#   minibatch_size: null  # changes only speed and memory
#   epoch_size: 0         # score only so many samples; 0 is all
#   log_every: null       # log every so many minibatches
#   log_first: 0          # log each of the first so many
#   trace_nodes: {}       # values to log: {z: real}
