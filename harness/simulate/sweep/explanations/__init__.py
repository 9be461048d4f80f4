"""The accepted explanations of why no check detects a generated fault, with one module for each kind of data.

An explanation must never cover an edit that a second source or an invariant could reveal. Add a check for such an edit.
"""
