"""Layers on float activations whose weights stay 8-bit, 4-bit or float16 in memory."""

from lite.graph import Rules

rules = Rules()
