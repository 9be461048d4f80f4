"""Defines the phrases that the reports search for to find out why a launch was skipped or did not finish.

`run.json` stores these reasons only as text. The rest of a message may be reworded, but the phrases must not change,
because the reports would no longer find the cause and layer in stored runs.
"""

NO_GPU_LISTED = "no AMD GPU is listed"
KFD_DOES_NOT_OPEN = "/dev/kfd does not open"
GPU_METRICS_REVISION = "gpu_metrics is revision"
WAS_INTERRUPTED = "was interrupted"
