"""Nested settings, and their dotted keys."""

from collections.abc import Collection, Mapping
from typing import Any

Tree = dict[str, Any]


def merge(base: Tree, over: Mapping[str, Any]) -> Tree:
    return base | {
        key: merge(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in over.items()
    }


def nest(dotted: Mapping[str, Any]) -> Tree:
    """{"a.b": 1} as {"a": {"b": 1}}. The keys under `vary` keep their dots."""
    tree: Tree = {}
    for key, value in dotted.items():
        head, _, rest = key.partition(".")
        value = {rest: value} if rest else value
        if isinstance(value, dict):
            value = flatten(value) if head == "vary" else nest(value)
        tree = merge(tree, {head: value})
    return tree


def flatten(tree: Mapping[str, Any]) -> Tree:
    flat: Tree = {}
    for key, value in tree.items():
        flat |= (
            {f"{key}.{sub}": leaf for sub, leaf in flatten(value).items()} if isinstance(value, dict) else {key: value}
        )
    return flat


def without(tree: Tree, keys: Collection[str], prefix: str = "") -> Tree:
    return {
        name: without(value, keys, f"{prefix}{name}.") if isinstance(value, dict) else value
        for name, value in tree.items()
        if prefix + name not in keys
    }
