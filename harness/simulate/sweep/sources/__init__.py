"""Has one module for each kind of file that the sweep edits. Subclasses of `Source` here are found automatically."""
