"""Hash the code that a job runs, so that only a real change to it reruns the job."""

import ast
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from neuroworld.artefacts.store import digest

PACKAGE = Path(__file__).resolve().parents[1]

# These cannot change a result; the values of `settings` modules are in the recipe instead.
INERT = {"errors", "settings", "hardware", "job", "store"}


def source_of(module: str) -> Path:
    """The file of a module named relative to the package, such as `world.encoder`."""
    return PACKAGE.joinpath(*module.split(".")).with_suffix(".py")


@cache
def _parse(module: str) -> tuple[str, frozenset[str]]:
    """The hash of a module's syntax tree without docstrings, and the modules that it imports."""
    tree = ast.parse(source_of(module).read_bytes())
    named: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module:
            named |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
        elif isinstance(node, ast.Import):
            named |= {alias.name for alias in node.names}
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [statement for statement in node.body if not _is_docstring(statement)]
    ours = {name.removeprefix("neuroworld.") for name in named if name.startswith("neuroworld.")}
    imported = {m for m in ours if source_of(m).is_file() and m.split(".")[-1] not in INERT}
    # Unparsed source, unlike `ast.dump`, is the same under every Python version.
    return digest(ast.unparse(tree)), frozenset(imported)


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def fingerprint(modules: Iterable[str]) -> str:
    """One hash of some modules and of everything in the package that they import."""
    hashes: dict[str, str] = {}
    pending = list(modules)
    while pending:
        module = pending.pop()
        if module not in hashes:
            hashes[module], imported = _parse(module)
            pending += imported
    return digest(hashes)
