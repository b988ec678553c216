"""Pretrained models in the layout of Hugging Face's transformers, read without that library."""
