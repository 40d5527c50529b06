/* Products in bfloat16. */
