"""The `output` and `file` checks: what the launch printed, and which files it wrote."""

import re
from pathlib import Path, PurePath

from harness.checks.check import Bounds, Counting, Mistakes, RunCheck
from harness.result import Finding, Findings, Reason, failed, or_pass, passed
from harness.rule_keys import Text, regex_mistake
from harness.run import log, record
from harness.run.facts import Facts
from harness.run.log_patterns import last_lines
from harness.text import counted, listed

_HARNESS_FILES = (record.FILE_NAME, log.FILE_NAME, "result.json")


class OutputCheck(Counting, RunCheck, frozen=True, kw_only=True):
    """Counts the matches of a regular expression in the launch's log."""

    key = "output"
    needs_columns = False

    output: Text
    """A regular expression that is searched for in the whole log. `^` and `$` match at each line."""

    def mistakes(self) -> Mistakes:
        yield from _pattern_mistakes("output", self.output)
        yield from self.count.mistakes("count")

    def of_run(self, facts: Facts) -> Findings:
        run = facts.run
        if run.log is None:
            if run.is_folder:
                message = f"Expected a log to search for /{self.output}/, but there is no {log.FILE_NAME}"
                yield failed(Reason.MISSING, message, "log-present")
            return
        text = "".join(f"{line}\n" for line in run.log)
        found = list(re.finditer(self.output, text, re.MULTILINE))
        if len(found) in self.count:
            success = passed(f"The log matches /{self.output}/ {counted(len(found), 'time')}")
            yield _failure_if_log_too_large(self.count, run.folder / log.FILE_NAME) or success
            return
        message = f"Expected {self.count.of('match')} of /{self.output}/ in the log, found {len(found):,}"
        if not found:
            yield failed(Reason.MISSING, message, "match-count", log_tail=last_lines(run))
        else:
            line = text.count("\n", 0, found[0].start())
            message += f". The first is in line {line + 1:,}: {run.log[min(line, len(run.log) - 1)].strip()[:200]}"
            yield failed(Reason.OUT_OF_RANGE, message, "match-count")


class FileCheck(Counting, RunCheck, frozen=True, kw_only=True):
    """Counts the files in the run folder that match a pattern, and checks that none is empty."""

    key = "file"
    needs_columns = False

    file: Text
    """A glob pattern for files, relative to the run folder, such as `**/*.txt`."""
    matches: Text | None = None
    """A regular expression that must match somewhere in each of the files."""

    def mistakes(self) -> Mistakes:
        path = PurePath(self.file)
        if path.is_absolute() or ".." in path.parts or not path.parts:
            yield ("file",), "the pattern must be a relative path inside the run folder"
        elif any("**" in part and part != "**" for part in path.parts):
            yield ("file",), "** must be a whole path component, as in **/*.txt"
        if self.matches:
            yield from _pattern_mistakes("matches", self.matches)
        yield from self.count.mistakes("count")

    def of_run(self, facts: Facts) -> Findings:
        run = facts.run
        if not run.is_folder:
            return
        files = sorted(file for file in run.folder.glob(self.file) if file.is_file())
        files = [file for file in files if run.name_of(file) not in _HARNESS_FILES or file.name == self.file]
        success = f"The folder has {counted(len(files), 'file')} named {self.file}"
        if len(files) not in self.count:
            shown = files or sorted(file for file in run.folder.iterdir() if file.name not in _HARNESS_FILES)
            names = listed(map(run.name_of, shown), 8) or "nothing"
            hint = f"the files are {names}" if files else f"the folder holds {names}"
            message = f"Expected {self.count.of('file')} named {self.file}, found {len(files):,}"
            yield failed(Reason.OUT_OF_RANGE if files else Reason.MISSING, message, "file-count", hint=hint)
            return
        failures = []
        for file in files:
            name = run.name_of(file)
            if not file.stat().st_size:
                failures.append(
                    failed(
                        Reason.TRUNCATED, f"Expected some content, but {name} is empty", "file-not-empty", artifact=name
                    )
                )
            elif self.matches and not re.search(self.matches, "\n".join([*log.read_log(file), ""]), re.MULTILINE):
                message = f"Expected a match of /{self.matches}/ in {name}, found none"
                failures.append(failed(Reason.MISSING, message, "file-matches", artifact=name))
        yield from or_pass(failures, success + (f", each matching /{self.matches}/" if self.matches and files else ""))


def _pattern_mistakes(key: str, pattern: str) -> Mistakes:
    if mistake := regex_mistake(pattern):
        yield (key,), mistake
    elif re.search(pattern, "") and re.search(pattern, "\0"):
        yield (key,), "the pattern matches any text, so the check could never fail"


def _failure_if_log_too_large(count: Bounds, path: Path) -> Finding | None:
    """Returns a failure if the count has an upper bound and the log is so large that only its two ends were read."""
    if count.max is not None and path.is_file() and path.stat().st_size > 2 * log.BYTES_AT_EACH_END:
        limit = f"{2 * log.BYTES_AT_EACH_END // 10**6} MB"
        message = (
            f"The matches cannot be counted, "
            f"because the log is over the limit of {limit} and only its start and end were read"
        )
        return failed(Reason.OUT_OF_RANGE, message, "log-whole")
    return None
