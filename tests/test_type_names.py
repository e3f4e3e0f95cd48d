"""A type's name has one meaning in the whole package, so that a search for it finds one thing."""

import re
from collections import defaultdict
from pathlib import Path

import symbolize_app


def test_no_two_public_classes_share_a_name():
    root, modules = Path(symbolize_app.__file__).parent, defaultdict(list)
    for path in root.rglob("*.py"):
        for name in re.findall(r"^class ([A-Z]\w*)", path.read_text(), re.MULTILINE):
            modules[name].append(str(path.relative_to(root)))
    assert "Symbolizer" in modules
    assert {name: paths for name, paths in modules.items() if paths[1:]} == {}
