# A table with no header; columns count from 0. Add, for example:
#   files: {train: iris.data}
#   streams:
#     features: {columns: rest}
#     labels: {columns: [4], categorical: true}
format: uci
