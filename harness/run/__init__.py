"""Opens a run folder, and derives facts about the run from its files. This package does not use rule sets."""
