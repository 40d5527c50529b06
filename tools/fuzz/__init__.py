"""Fuzzers for all that reads a model. docs/fuzzing.md says how to run them."""
