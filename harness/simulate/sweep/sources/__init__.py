"""One module for each kind of file that the sweep edits. A subclass of `Source` registers itself."""
