"""(rule, recording) to findings. Knows no file format and starts no process."""
