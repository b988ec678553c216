"""Windows of a table's rows as records, for forecasting."""
