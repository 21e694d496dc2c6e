"""Hash the code that a job runs, so that a change to it reruns the job, and a comment does not."""

import ast
from collections.abc import Iterable
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

from neuroworld.artefacts.store import digest, file_digest

PACKAGE = Path(__file__).resolve().parents[1]


def fingerprint(modules: Iterable[str]) -> str:
    """One hash of modules such as `world.encoder`, and of all in the package that they import."""
    hashes: dict[str, str] = {}
    pending = list(modules)
    while pending:
        if (module := pending.pop()) not in hashes:
            hashes[module], imported = _parse(module)
            pending += imported
    return digest(hashes)


def _source(module: str) -> Path:
    path = PACKAGE.joinpath(*module.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


@cache
def _parse(module: str) -> tuple[str, list[str]]:
    """The hash of a module without docstrings, with the data files that it names; its imports."""
    source = _source(module)
    tree = ast.parse(source.read_bytes())
    package = ".".join(source.relative_to(PACKAGE).parent.parts)
    beside = {path.name: path for path in source.parent.iterdir() if path.suffix != ".py"}
    named = {f"neuroworld.{package}"}
    data: list[str] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            base = f"neuroworld.{package}".rstrip(".")
            base = resolve_name("." * node.level + (node.module or ""), base)
            named |= {base, *(f"{base}.{alias.name}" for alias in node.names)}
        elif isinstance(node, ast.Import):
            named |= {alias.name for alias in node.names}
        elif isinstance(node, ast.Constant) and package and (path := beside.get(str(node.value))):
            data += map(file_digest, sorted(path.iterdir()) if path.is_dir() else [path])
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [statement for statement in node.body if not _is_docstring(statement)]
    ours = (name.removeprefix("neuroworld.") for name in named if name.startswith("neuroworld."))
    # Unparsed source, unlike `ast.dump`, is the same under every Python version.
    return digest([ast.unparse(tree), data]), [m for m in ours if m and _source(m).is_file()]


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
