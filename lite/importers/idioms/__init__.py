"""The ops that TensorFlow, TensorFlow Lite and MindSpore Lite have in common, and ONNX has otherwise or not
at all. Each importer reads its own format's settings, and these take them as plain arguments."""
