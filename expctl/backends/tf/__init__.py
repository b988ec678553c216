"""The TensorFlow backend. Importing any module in it loads TensorFlow."""
