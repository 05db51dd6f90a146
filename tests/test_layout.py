import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "burstzoom"
ORDER = "core runtime files imaging plan methods lens models render enhancing data bench,training cli"
RANKS = {name: rank for rank, names in enumerate(ORDER.split()) for name in names.split(",")}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (each.name.split(".") for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{each.name}".split(".") for each in node.names)


def test_packages_import_only_those_below_them():
    upward = []
    for path in PACKAGE.glob("*/**/*.py"):
        own = path.relative_to(PACKAGE).parts[0]
        others = {name[1] for name in imported(path) if name[0] == "burstzoom" and name[1:]} - {own}
        upward += [(path, other) for other in others if RANKS.get(other, -1) >= RANKS[own]]
    assert not upward


def test_at_most_four_modules_lie_loose():
    assert len(list(PACKAGE.glob("*.py"))) <= 4
