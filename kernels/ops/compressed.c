/* Weights that stay 8-bit, 4-bit or float16 in memory. */
