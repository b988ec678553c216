"""One lowering for each primitive op."""
