# Slot tagging on ATIS with an LSTM in each direction, and batch norm.
#   expctl benchmarks/atis/bidirectional.yaml vars.data=<folder with train.ctf.gz and test.ctf.gz>
defaults: [tagger, _self_]
network:
  vars: {hidden: 150}
  nodes:
    e: batch_norm(embedding(words, 150))
    h: batch_norm(concat([lstm(e, hidden), lstm(e, hidden, reverse=true)]))
