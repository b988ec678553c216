# Sentences, one to a line, or tagged tokens in columns. Add, for a language model:
#   files: {train: train.txt}
#   streams:
#     words: {min_count: 2}
#     labels: {next_of: words}
format: text
