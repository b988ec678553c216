# A Parquet table, whose lists may be vectors or sequences. Add, for example:
#   files: {train: calls.parquet}
#   streams:
#     features: {columns: [frames], sequence: true}
#     labels: {columns: [speaker], categorical: true}
format: parquet
