"""Drop-in replacements for rocprofiler-systems' validator scripts, built on the harness's rules and checks."""
