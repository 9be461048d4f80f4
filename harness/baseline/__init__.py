"""Uses a trusted run as a baseline: compares other runs with it (`compare`), and drafts rules from it (`init`)."""
