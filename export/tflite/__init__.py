"""Converts an ONNX graph, float or int8, to a TFLite file that takes and gives the same arrays."""
