"""One module for each launch mode and collector."""
