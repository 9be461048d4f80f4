"""Applies rules to recordings and gives findings. This package parses no file format and starts no process."""
