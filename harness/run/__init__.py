"""A run folder: its files, its witnesses, and the facts that follow from them. It knows no rule."""
