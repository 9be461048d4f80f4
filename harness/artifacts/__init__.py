"""Files to recordings. Knows no rule."""
