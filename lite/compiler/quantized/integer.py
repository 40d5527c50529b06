"""Finds the stretches of a graph that can stay in integers."""

from lite.graph import Rules

rules, layout_rules, fuse_rules = Rules(), Rules(), Rules()
