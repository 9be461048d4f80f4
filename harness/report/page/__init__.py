"""Renders reports as self-contained HTML files that need no network and no JavaScript."""
