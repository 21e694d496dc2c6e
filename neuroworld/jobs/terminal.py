"""Snakemake as `neuroworld run` shows it: progress by stage, and then the headline result.

It takes Snakemake's command line, and is a Snakemake logger plugin.
"""

import html
import logging
import os
import re
import sys
import time
from collections import Counter
from datetime import timedelta
from pathlib import Path

from snakemake import cli
from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent
from snakemake_interface_logger_plugins.registry import LoggerPluginRegistry

from neuroworld.config import Config, read_config

STAGES = {  # each with a pattern for the names of its rules; the first match counts
    "": "total|all|check|fetch|parcels|features|scores",
    "Inputs": "prepare|fetch_.*|simulate_.*",
    "Parcels": "parcellate.*",
    "Features": "transcribe|extract|events",
    "Splits": "assemble.*|audit_split|quality|.*repeats.*",
    "Training": "ldl|lrd|fit.*|leave_out",
    "Scoring": "score.*|collect|join_.*|diagnose|bundle",
    "Figures": "term_tables.*|figure_table.*|draw_.*|export_maps",
    "Report": "stage|paper_tables|report",
    "Other steps": ".*",
}
QUIET_S = 30  # after this long without a line, any job that ends gets one


def stage_of(rule: str) -> str:
    return next(stage for stage, rules in STAGES.items() if re.fullmatch(rules, rule))


class LogHandler(LogHandlerBase):
    """A line as each stage starts and ends, and every warning and error."""

    writes_to_stream = has_filter = has_formatter = True
    writes_to_file = needs_rulegraph = False

    def __post_init__(self) -> None:
        self.planned: Counter[str] = Counter()
        self.done: Counter[str] = Counter()
        self.stages: dict[int, str] = {}  # by job id
        self.started_s = self.said_s = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        fields, text = vars(record), record.getMessage()
        match fields.get("event"):
            case LogEvent.RUN_INFO:
                for rule, count in fields["stats"].items():
                    self.planned[stage_of(rule)] += count
            case LogEvent.JOB_INFO if stage := stage_of(fields["rule_name"]):
                self.stages[fields["jobid"]] = stage
                if stage not in self.done:
                    self.done[stage] = 0
                    self._show(stage)
            case LogEvent.JOB_FINISHED if stage := self.stages.get(fields["job_id"], ""):
                self.done[stage] += 1
                if (
                    self.done[stage] == self.planned[stage]
                    or time.monotonic() > self.said_s + QUIET_S
                ):
                    self._show(stage)
            case LogEvent.JOB_ERROR:
                _say(f"A job of {fields['rule_name']} failed. Log: {' '.join(fields['log'])}")
            case LogEvent.ERROR if "returned non-zero exit status 1." in text:
                pass  # the job has said why
            case _ if record.levelno >= logging.WARNING or text.startswith("Nothing to be done"):
                _say(text)

    def _show(self, stage: str) -> None:
        self.said_s = time.monotonic()
        elapsed = timedelta(seconds=round(self.said_s - self.started_s))
        _say(f"[{elapsed}] {stage}: {self.done[stage]} of {self.planned[stage]} done")


def _say(text: str) -> None:
    sys.stdout.flush()  # so that a log of both streams keeps their order
    print(text, file=sys.stderr)


def headline(report: Path) -> str:
    """The findings that the page gives as its description."""
    found = re.search(r'<meta name="description" content="([^"]*)"', report.read_text("utf-8"))
    return html.unescape(found[1]) if found else ""


def main(arguments: list[str]) -> None:
    """A dry run, and Snakemake's own options for logging, keep Snakemake's output."""
    asked = cli.get_argument_parser().parse_args(arguments)
    if asked.dryrun or asked.logger or asked.verbose or asked.quiet is not None:
        cli.main(arguments)
    os.environ["NEUROWORLD_CONSOLE"] = "WARNING"  # the jobs' logs still hold everything
    LoggerPluginRegistry().register_plugin("stages", sys.modules[__name__])
    try:
        cli.main(["--logger=stages", *arguments])
    except SystemExit as ended:
        if ended.code:
            raise
    settings = read_config(Path(asked.configfile[0])) | cli.parse_config(asked.config)
    results = Path(settings.get("results", Config.model_fields["results"].default)).expanduser()
    if set(asked.targets) <= {"all"} and (report := results / "report.html").exists():
        _say(f"\n{headline(report)}\nReport: {report}")
    elif "scores" in asked.targets:
        _say(f"Scores: {' '.join(map(str, sorted(results.glob('*/scores.tsv'))))}")


if __name__ == "__main__":
    main(sys.argv[1:])
