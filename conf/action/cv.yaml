# @package _global_
# Score the epochs saved beside model_path. Later commands can use model_path: best:cv.<metric>.
command: [cv]

# cv:
#   data: validation       # the data set
#   interval: null         # [first, step, last]; default: every saved epoch
#   maximize: []           # the nodes whose highest value is best
#   sleep_between_runs: 0  # seconds, to follow a running training
#   eval_nodes: []         # default: the criterion and the metrics
#   minibatch_size: null   # changes only speed and memory
#   epoch_size: 0          # score only so many samples; 0 is all
#   log_every: null        # log every so many minibatches
#   log_first: 0           # log each of the first so many
