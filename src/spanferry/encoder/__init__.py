"""Multilingual encoders: download, cache, and int8 inference on onnxruntime."""
