"""Each layer of ketflow-io imports only itself and the layers below it."""

import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2] / "crates/ketflow-io/src"
LAYERS = ["source", "model", "formats", "select", "dataset", "write"]


def test_every_file_is_in_a_layer():
    assert {path.name for path in SOURCE.iterdir()} == {"lib.rs", *LAYERS}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_downward(layer):
    allowed = set(LAYERS[: LAYERS.index(layer) + 1])
    for path in (SOURCE / layer).rglob("*.rs"):
        code = re.sub(r"(?m)^\s*//.*", "", path.read_text(encoding="utf-8"))
        depth = len(path.relative_to(SOURCE).parts) - (path.name == "mod.rs")
        # A re-export in lib.rs would hide its layer, so a path from the root must name one.
        imported = re.findall(rf"\b(?:crate::|(?:super::){{{depth}}})(\w+|\{{)", code)
        assert set(imported) <= allowed, path
