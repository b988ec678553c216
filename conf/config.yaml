# What `expctl` runs when it is given no file. Choose another with experiment=NAME.
defaults:
  - experiment: digits
  - _self_
