# @package _global_
# Make a vocabulary, with word classes by frequency. Needs input_path and vocab_size.
command: [write_word_and_class]

# write_word_and_class:
#   input_path: train.txt  # a sentence on each line
#   vocab_size: 10000      # with </s> and <unk>
#   classes: 0             # 0 makes only the vocabulary
#   cutoff: 1              # size it by the words that occur more often
#   vocab_path: null       # default: in the run's folder, like the next two
#   word_to_class_path: null
#   class_to_index_path: null
