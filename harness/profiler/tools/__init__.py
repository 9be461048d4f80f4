"""The launch modes and counter collectors, each of which turns a request into command lines."""
