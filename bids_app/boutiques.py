"""The Boutiques descriptor, made from the parser: `python -m evensite.bids_app.boutiques`."""

import argparse
import json
from importlib.metadata import metadata
from pathlib import Path
from typing import Any

from evensite.bids_app.options.values import count, seed
from evensite.bids_app.parser import WRITTEN_FOLDERS, app_parser


def descriptor() -> dict[str, Any]:
    package = metadata("evensite")
    actions = [action for action in app_parser()._actions if action.dest not in ("help", "version")]
    inputs = [_input(action) for action in actions]
    return {
        "name": "Evensite",
        "description": package["Summary"],
        "tool-version": package["Version"],
        "schema-version": "0.5",
        "command-line": " ".join(["evensite", *(entry["value-key"] for entry in inputs)]),
        "container-image": {
            "type": "docker",
            "image": f"evensite:{package['Version']}",
            "entrypoint": True,
        },
        "inputs": inputs,
        "output-files": [
            {"id": "derivatives", "name": "Derivatives", "path-template": "[OUT_DIR]"}
        ],
        "error-codes": [
            {"code": 16, "description": "The input is not a BIDS dataset."},
            {"code": 18, "description": "Nothing matched the selection."},
            {"code": 64, "description": "The command is wrong."},
            {"code": 65, "description": "A file cannot be used."},
            {"code": 74, "description": "A file cannot be written."},
        ],
        "tags": {"domain": ["neuroinformatics", "mri"], "application-type": ["bids"]},
    }


def _input(action: argparse.Action) -> dict[str, Any]:
    entry: dict[str, Any] = {
        "id": action.dest,
        "name": action.dest.replace("_", " "),
        "description": (action.help or "") % vars(action),
        "type": _type(action),
        "value-key": f"[{action.dest.upper()}]",
        "optional": bool(action.option_strings),
    }
    if action.option_strings:
        entry["command-line-flag"] = action.option_strings[0]
    if action.nargs not in (None, 0):
        entry["list"] = True
    if action.choices:
        entry["value-choices"] = list(action.choices)
    return entry


def _type(action: argparse.Action) -> str:
    if action.nargs == 0:
        return "Flag"
    if action.type is Path and action.dest not in WRITTEN_FOLDERS:
        return "File"
    example = (
        action.default[0] if isinstance(action.default, list) and action.default else action.default
    )
    return (
        "Number" if action.type in (count, seed) or isinstance(example, int | float) else "String"
    )


if __name__ == "__main__":
    print(json.dumps(descriptor(), indent=2))
