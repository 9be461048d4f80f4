"""JSON to typed rule sets."""
