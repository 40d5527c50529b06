"""Attention and rotary embeddings, in the specification's forms and in ONNX Runtime's."""

from lite.importers.onnx.attention import grouped, multi_head, rotary, standard  # noqa: F401
