# CNTK's text format. Add, for example:
#   files: {train: train.ctf}
#   streams:
#     features: {alias: S0, shape: [943], sparse: true, sequence: true}
#     labels: {alias: S1, shape: [26], sparse: true}
format: ctf
