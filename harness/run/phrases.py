"""Defines the parts of some messages that must never be reworded.

`run.json` stores the reason for a skipped or unfinished launch only as a message. The reports search that message for
these phrases to identify the cause, so changing a phrase would break the reports for existing runs.
"""

NO_GPU_LISTED = "no AMD GPU is listed"
KFD_DOES_NOT_OPEN = "/dev/kfd does not open"
GPU_METRICS_REVISION = "gpu_metrics is revision"
WAS_INTERRUPTED = "was interrupted"
