"""Kernels and copies, held to the HIP calls that caused them."""
