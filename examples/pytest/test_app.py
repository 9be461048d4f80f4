"""It needs rocprof-sys-run and no GPU. With neither: pytest --harness-simulate"""


def test_my_program_is_recorded_for_as_long_as_it_runs(rocprof):
    run = rocprof("sleep", "0.3", env={"ROCPROFSYS_SAMPLING_FREQ": "100"})
    recordings = {recording.format: recording for recording in run.recordings()}
    assert recordings.keys() == {"perfetto", "rocpd"}
    for recording in recordings.values():
        [nanoseconds] = recording.spans.duration[recording.spans.having("name", lambda name: name == "sleep")]
        assert nanoseconds >= 0.3e9
