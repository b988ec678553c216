# A table with a header row. Add, for example:
#   files: {train: plants.csv}
#   streams:
#     features: {columns: rest}
#     labels: {columns: [species], categorical: true}
format: csv
