"""A user's own rules, beside ours, run and rerun as Snakemake's manual says."""

import re
from dataclasses import replace

import pytest

pytestmark = pytest.mark.xdist_group("workflow")

INCLUDED = """
from neuroworld.packaged import SNAKEFILE
include: SNAKEFILE
"""
AS_MODULE = """
from neuroworld.packaged import SNAKEFILE
module neuroworld:
    snakefile: SNAKEFILE
    config: config
use rule * from neuroworld as neuroworld_*
"""
OWN = """
rule mine:
    input: "results/study/scores.tsv", "results/study/parcels.tsv"
    output: "mine/{figure}.txt"
    params: lines=2
    shell: "head -q -n {params.lines} {input} > {output}"
"""


@pytest.mark.parametrize("head", [INCLUDED, AS_MODULE], ids=["included", "module"])
def test_a_shell_rule_reruns_when_its_params_inputs_or_code_change(sandbox, head):
    mine = replace(sandbox, snakefile=sandbox.folder / "Snakefile")

    def rules_run(rule, *options):
        mine.snakefile.write_text(head + rule)
        return re.findall(r"rule (\w+):", mine.run("mine/any.txt", "-c1", *options))

    assert rules_run(OWN) == ["mine"]
    assert len((sandbox.folder / "mine/any.txt").read_text().splitlines()) == 4
    assert rules_run(OWN, "-n") == []
    for old, new in [("=2", "=3"), (', "results/study/parcels.tsv"', ""), ("head", "tail")]:
        assert rules_run(OWN.replace(old, new), "-n") == ["mine"]


def test_our_rules_run_from_a_module(sandbox):
    (sandbox.folder / "Snakefile").write_text(AS_MODULE + OWN)
    (sandbox.results / "study/bold/s1/a.safetensors").unlink()
    mine = replace(sandbox, snakefile=sandbox.folder / "Snakefile")
    assert "neuroworld_parcellate" in mine.run("results/study/bold/s1.json", "-c1")
    assert (sandbox.results / "study/bold/s1/a.safetensors").exists()


def test_a_rule_may_write_files_named_like_ours_for_another_data_set(sandbox):
    rule = 'rule pooled:\n    output: "results/pooled/runs.tsv"\n    shell: "touch {output}"\n'
    (sandbox.folder / "Snakefile").write_text(INCLUDED + rule)
    mine = replace(sandbox, snakefile=sandbox.folder / "Snakefile")
    assert "rule pooled" in mine.run("results/pooled/runs.tsv", "-n")


def test_rules_show_the_users_files(sandbox):
    output = sandbox.run("parcels", "features", "-n", "--forceall")
    inputs = " ".join(re.findall(r"input: (.*)", output))
    assert all(name in inputs for name in ("s1-a.npy", "a.mkv", "words-a.tsv"))
