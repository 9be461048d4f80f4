"""Writes results as terminal text, JSON, JUnit, Markdown, HTML, Prometheus metrics and history."""
