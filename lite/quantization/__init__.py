"""Makes graphs quantized, and float again. Nothing here runs a model: `lite.calibrate` finds the ranges."""
