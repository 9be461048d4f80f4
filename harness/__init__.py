"""Does the ROCm profiler tell the truth on this machine?"""
