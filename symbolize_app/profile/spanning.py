from symbolize_app.profile.nodes import (
    ABSENT,
    ANY_NODE,
    COUNTED,
    FILTERED,
    INCOMPLETE,
    LENGTH,
    split,
    statements,
    with_node_label,
    without_node_label,
)

__all__ = [
    "ABSENT",
    "ANY_NODE",
    "COUNTED",
    "FILTERED",
    "INCOMPLETE",
    "LENGTH",
    "split",
    "statements",
    "with_node_label",
    "without_node_label",
]
