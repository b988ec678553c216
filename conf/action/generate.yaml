# @package _global_
# Produce sequences with the model at model_path, token by token.
command: [generate]

# generate:
#   method: greedy        # or sample, beam
#   prompt: null          # text, or a list of token numbers, to continue
#   count: 1              # results of the prompt, or of each record
#   data: null            # default: test, if the model reads other streams
#   end: null             # default: the closing sentence mark; false for none
#   max_length: 256       # the most tokens to add
#   temperature: 1        # sample: below 1, likely tokens become likelier
#   top_k: null           # sample: only from so many likeliest tokens
#   top_p: 1              # sample: only from the likeliest that have this probability
#   beam_size: 4          # beam: sequences kept for each result
#   length_penalty: 0     # beam: rank by log-probability / length^penalty
#   minibatch_size: null  # results at a time; changes only speed and memory
#   output_path: null     # default: ${run_dir}/generate.txt; or .jsonl, or "-"
