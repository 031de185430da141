"""pyproject.toml declares every package that the source imports, also those that another one brings along."""

import ast
import sys
import tomllib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
DEVELOPMENT_EXTRAS = ("lint", "real", "test")


def declared_distributions():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    requirements = list(project["dependencies"])
    for extra, lines in project["optional-dependencies"].items():
        if extra not in DEVELOPMENT_EXTRAS:
            requirements += lines
    return {canonicalize_name(Requirement(line).name) for line in requirements}


def imported_names():
    """Return the dotted name of all that the source imports from other packages, also inside functions."""
    names = set()
    for path in (ROOT / "otel_bridge").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                names.update(f"{node.module}.{alias.name}" for alias in node.names)
    # The launcher's scripts are copied out of the package, and import each other by their bare names.
    launcher_scripts = [path.stem for path in (ROOT / "otel_bridge" / "hook" / "launcher").glob("*.py")]
    own = {"otel_bridge", "_typeshed", *launcher_scripts, *sys.stdlib_module_names}
    return {name for name in names if name.partition(".")[0] not in own}


def distributions_by_module():
    """Map whole module names, since many distributions share the namespaces `opentelemetry` and `google`."""
    owners = {}
    for distribution in metadata.distributions():
        name = canonicalize_name(distribution.name)
        for line in (distribution.read_text("RECORD") or "").splitlines():
            path = line.partition(",")[0]
            if path.endswith(".py"):
                module = path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
                owners.setdefault(module, set()).add(name)
    return owners


def test_every_imported_package_is_declared():
    owners = distributions_by_module()
    declared = declared_distributions()
    names = imported_names()
    assert "grpc" in names

    undeclared = {}
    for name in names:
        module = name
        while module and module not in owners:
            module = module.rpartition(".")[0]
        # An extra may not be installed, and is then known only by its name.
        providers = owners.get(module, {canonicalize_name(name.partition(".")[0])})
        if not providers & declared:
            undeclared[name] = providers
    assert undeclared == {}
