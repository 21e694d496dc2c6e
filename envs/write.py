"""Write the conda environments from constraints.txt: `./run python envs/write.py`."""

import re
import tomllib
from pathlib import Path

import yaml

FOLDER = Path(__file__).resolve().parent
HEADER = "# Written by envs/write.py from constraints.txt; change the versions there.\n"


def environments() -> dict[str, str]:
    """The text of each file, by name."""
    constraints = (FOLDER / "constraints.txt").read_text()
    pins = dict(re.findall(r"^([\w-]+)==(\S+)", constraints, re.MULTILINE))
    conda = dict(re.findall(r"^# conda-forge, (\w+): (.+)", constraints, re.MULTILINE))
    project = tomllib.loads((FOLDER.parent / "pyproject.toml").read_text())["project"]
    names = {re.split(r"[^\w-]", requirement)[0] for requirement in project["dependencies"]}
    stages = {name for name in names if not name.startswith("snakemake")}
    from_pip = {
        "neuroworld": stages,
        "adapters": stages - {"torch"} | {"decord", "hypothesis", "pytest"},
    }
    texts = {}
    for name, packages in from_pip.items():
        pip = [f"{package}=={pins[package]}" for package in sorted(packages)]
        dependencies = [*conda[name].split(), "pip", {"pip": pip}]
        content = {"channels": ["conda-forge"], "dependencies": dependencies}
        texts[f"{name}.yaml"] = HEADER + yaml.safe_dump(content)
    return texts


if __name__ == "__main__":
    for file, text in environments().items():
        (FOLDER / file).write_text(text)
