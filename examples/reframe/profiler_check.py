"""A ReFrame test for each rule set. Its measurements become ReFrame's performance variables.

reframe -c profiler_check.py -r -S site=/etc/slurm/site.json
reframe -c profiler_check.py -r -S flags=--simulate
"""

import json
import shlex
from pathlib import Path

import reframe as rfm
import reframe.utility.sanity as sn
from reframe.core.builtins import parameter, run_before, sanity_function, variable

COSTS = ("s", "µs", "x")


@rfm.simple_test
class ProfilerCheck(rfm.RunOnlyRegressionTest):
    descr = "The ROCm profiler records what the workload did"
    rules = parameter(["gpu-connect", "transferbench"])
    site = variable(str, value="")
    """The absolute path of a site profile. Without one, a node that has lost its GPUs is skipped."""
    flags = variable(str, value="")
    """Further flags of `validate`."""

    valid_systems = ["*"]  # noqa: RUF012 (ReFrame takes only lists)
    valid_prog_environs = ["builtin"]  # noqa: RUF012
    exclusive_access = True
    executable = "validate"

    @run_before("run")
    def set_arguments(self):
        site = ["--site", shlex.quote(self.site)] if self.site else []
        self.executable_opts = ["--rules", self.rules, "--out", "run", "--json", "result.json", *site, self.flags]
        self.keep_files = ["result.json"]

    def result(self):
        return json.loads(Path(self.stagedir, "result.json").read_text())

    @sanity_function
    def verdict_is_pass(self):
        result = self.result()
        messages = [f"{one['id']}: {one['message']}" for one in result["checks"] if one["status"] == result["verdict"]]
        reason = "; ".join([*result["errors"], *messages[:3]])
        self.skip_if(result["verdict"] == "skip", reason)
        # ReFrame takes the message for a format string.
        return sn.assert_eq(result["verdict"], "pass", reason.replace("{", "{{").replace("}", "}}"))

    @run_before("performance")
    def report_measurements(self):
        """Each name gets its worst value, such as the bandwidth of the slowest link."""
        values = {}
        for one in self.result()["measurements"]:
            values.setdefault((one["name"], one["unit"]), []).append(one["value"])
        for (name, unit), own in values.items():
            worst = max(own) if unit in COSTS else min(own)
            self.perf_variables[name] = sn.make_performance_function(sn.defer(worst), unit)
