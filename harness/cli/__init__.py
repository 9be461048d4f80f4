"""Implements the commands. Each parses its arguments, calls the library, and returns an exit code."""
