"""Data sets as the rest of expctl takes them: records, in minibatches."""
