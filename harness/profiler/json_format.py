"""The base class for the profiler's JSON reports, such as timemory profiles and coverage."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

from harness.files import as_text
from harness.profiler.format import Format, Progress
from harness.profiler.recording import Health, Recording
from harness.profiler.reports import Report
from harness.result import Finding, Reason, failed

MAX_BYTES = 512 * 1024**2


class JsonFormat(Format):
    is_report = True
    opening: ClassVar[str]
    """A regular expression that matches the start of the file, after white space is removed."""

    def parse(self, document: Any) -> tuple[Report, Iterator[Finding]]:
        """Returns the report and its faults.

        Raises ValueError or KeyError if the document has an unexpected structure.
        """
        raise NotImplementedError

    def claims(self, path: Path, head: bytes) -> bool:
        return path.suffix.lower() == ".json" and bool(re.match(self.opening, re.sub(r"\s", "", as_text(head[:999]))))

    def read(self, path: Path, progress: Progress | None, *, columns: bool) -> Recording:
        try:
            if path.stat().st_size > MAX_BYTES:
                raise ValueError(f"it is over the limit of {MAX_BYTES >> 20} MiB")
            report, troubles = self.parse(json.loads(path.read_bytes()))
            return Recording(path, self.name, Health(tuple(troubles)[:1]), report=report)
        except json.JSONDecodeError as error:
            damage = self._broken(error)
        except KeyError as error:
            damage = failed(Reason.CORRUPT, f"the {self.title} has no key {error}")
        except (OSError, ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            damage = failed(Reason.CORRUPT, f"the {self.title} cannot be read: {error!s:.200}")
        return Recording(path, self.name, Health((damage,), readable=False))

    def _broken(self, error: json.JSONDecodeError) -> Finding:
        text = error.doc.rstrip("\0 \n\r\t")
        if not text:
            return failed(Reason.TRUNCATED, f"the {self.title} is an empty file")
        if text.count("{") > text.count("}") and "\n" not in text[error.pos :]:
            return failed(Reason.TRUNCATED, f"the {self.title} is cut off in line {error.lineno:,}")
        return failed(Reason.CORRUPT, f"the {self.title} is not valid JSON: {error}")
