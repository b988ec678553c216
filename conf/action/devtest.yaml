# @package _global_
# Check the gradients of `network` against finite differences, in double precision.
command: [devtest]

# devtest:
#   data: null          # default: train, or the only data set
#   node: null          # default: the criterion
#   minibatch_size: 8   # how many samples to use
#   directions: 3       # random directions for each parameter
#   tolerance: 0.00001  # the largest relative error
