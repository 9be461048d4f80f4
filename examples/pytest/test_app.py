"""Try it with no GPU: pytest --harness-simulate"""


def test_the_gpus_are_sampled_while_my_program_runs(rocprof):
    run = rocprof("sleep", "0.3", env={"ROCPROFSYS_PROCESS_SAMPLING_FREQ": "100"})
    recordings = {recording.format: recording for recording in run.recordings()}
    assert recordings.keys() == {"perfetto", "rocpd"}
    for recording in recordings.values():
        [busy] = recording.metric("gpu.busy", gpu=0)
        assert len(busy.values) >= 2
