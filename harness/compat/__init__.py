"""The command lines of rocprofiler-systems' two validators, on top of our rules and checks."""
