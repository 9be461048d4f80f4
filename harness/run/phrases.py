"""Phrases by which the reports recognise why a launch was skipped or did not finish.

`run.json` stores such a reason only as text, so no field of a finding identifies it. Reword a message around its
phrase: if a phrase itself changes, stored runs lose their cause and layer.
"""

NO_GPU_LISTED = "no AMD GPU is listed"
KFD_DOES_NOT_OPEN = "/dev/kfd does not open"
GPU_METRICS_REVISION = "gpu_metrics is revision"
WAS_INTERRUPTED = "was interrupted"
