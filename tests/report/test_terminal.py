import subprocess
import sys

import pytest

SNAKEFILE = """
rule all:
    input: "out/report.html"
rule report:
    input: expand("{n}.fitted", n=range(3))
    output: "out/report.html"
    shell: '''echo '<meta name="description" content="a &amp; b is best">' > {output}'''
rule fit:
    output: "{n}.fitted"
    log: "{n}.log"
    shell: "test ! -e broken && touch {output}"
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "Snakefile").write_text(SNAKEFILE)
    (tmp_path / "study.yaml").write_text("results: out")
    command = [sys.executable, "-m", "neuroworld.jobs.terminal", "--configfile=study.yaml", "-c1"]
    return lambda: subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)


def test_a_run_shows_its_stages_and_ends_with_the_headline(run):
    lines = [line.partition("] ")[2] or line for line in run().stderr.splitlines() if line]
    assert lines == [
        *("Training: 0 of 3 done", "Training: 3 of 3 done"),
        *("Report: 0 of 1 done", "Report: 1 of 1 done"),
        *("a & b is best", "Report: out/report.html"),
    ]


def test_a_failed_run_names_the_log_and_gives_no_headline(run, tmp_path):
    (tmp_path / "broken").touch()
    result = run()
    assert result.returncode == 1
    assert "A job of fit failed. Log: " in result.stderr
    assert "Report:" not in result.stderr
