"""Writes a graph as ONNX. Only its modules import the onnx package."""
