"""Fuzzes the C library's plan loader, verifier and kernels, with libFuzzer, ASan and UBSan."""
