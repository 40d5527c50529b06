"""Weights in named shared memory, which sessions in several processes run and train."""
