import ast
from pathlib import Path

import jnlu

# A module may import from its own layer and from those before it. All that isn't named is the first layer.
LAYERS = [
    ("data", "text"),
    ("model",),
    ("generation",),
    ("tasks",),
    ("training", "reports", "inference"),
    ("config", "jobs"),
    ("run", "predict", "report", "score", "rate"),
]
ROOT = Path(jnlu.__file__).parent


def layer(name):
    return next((number for number, names in enumerate(LAYERS, 1) if name in names), 0)


def test_imports_point_one_way():
    wrong = []
    for path in ROOT.rglob("*.py"):
        if path.name == "__main__.py" or path == ROOT / "__init__.py":
            continue
        own = path.relative_to(ROOT).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("jnlu."):
                wrong += [(path.name, node.module)] * (layer(node.module.split(".")[1]) > layer(own))
    assert wrong == []
