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
from pathlib import Path

from snakemake import cli
from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent
from snakemake_interface_logger_plugins.registry import LoggerPluginRegistry
from tqdm import tqdm

from neuroworld.config import Config, read_config

STAGES = {  # each with a pattern for the names of its rules; the first match counts
    "": "all|check|fetch|parcels|features|scores",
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
QUIET_S = 60  # the longest that a log file goes without a line while jobs finish


def stage_of(rule: str) -> str:
    return next(stage for stage, rules in STAGES.items() if re.fullmatch(rules, rule))


class LogHandler(LogHandlerBase):
    """A line as each stage ends, a bar on a terminal, and every warning and error."""

    writes_to_stream = has_filter = has_formatter = True
    writes_to_file = needs_rulegraph = False

    def __post_init__(self) -> None:
        self.planned: Counter[str] = Counter()
        self.done: Counter[str] = Counter()
        self.running: dict[int, str] = {}  # stages by job id
        self.started_s = self.said_s = time.monotonic()
        self.bar = tqdm(disable=True)

    def emit(self, record: logging.LogRecord) -> None:
        fields, text = vars(record), record.getMessage()
        match fields.get("event"):
            case LogEvent.RUN_INFO:
                for rule, count in fields["stats"].items():
                    self.planned[stage_of(rule)] += count * (rule != "total")
                del self.planned[""]
                form = "{desc} {n} of {total} jobs |{bar:20}| {elapsed}"
                self.bar = tqdm(
                    total=self.planned.total(), bar_format=form, leave=False, disable=None
                )
            case LogEvent.JOB_INFO:
                self.running[fields["jobid"]] = stage_of(fields["rule_name"])
            case LogEvent.JOB_FINISHED:
                self._count(self.running.pop(fields["job_id"], ""))
            case LogEvent.JOB_ERROR:
                self.running.pop(fields["jobid"], None)
                self._say(f"A job of {fields['rule_name']} failed. Log: {' '.join(fields['log'])}")
            case LogEvent.ERROR if "returned non-zero exit status 1." in text:
                pass  # the job has said why
            case _ if record.levelno >= logging.WARNING or text.startswith("Nothing to be done"):
                self._say(text)
        if not self.bar.disable:
            self.bar.set_description_str(", ".join(dict.fromkeys(self.running.values())))

    def _count(self, stage: str) -> None:
        if not stage:
            return
        self.done[stage] += 1
        self.bar.update()
        now_s, done, planned = time.monotonic(), self.done[stage], self.planned[stage]
        if done == planned or (self.bar.disable and now_s - self.said_s > QUIET_S):
            elapsed = tqdm.format_interval(now_s - self.started_s)
            self._say(f"[{elapsed}] {stage}: {done} of {planned} done")
        if self.done == self.planned:
            self.bar.close()

    def _say(self, text: str) -> None:
        tqdm.write(text, sys.stderr)
        self.said_s = time.monotonic()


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
        print(f"\n{headline(report)}\n\nReport: {report}", file=sys.stderr)
    elif "scores" in asked.targets:
        print("Scores:", *sorted(results.glob("*/scores.tsv")), file=sys.stderr)


if __name__ == "__main__":
    main(sys.argv[1:])
