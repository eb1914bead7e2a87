"""The kinds of value that several commands take, as argparse types."""

import argparse
import re


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**31:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number below 2147483648")
    return int(text)


def gigabytes(text: str) -> float:
    """`8G` or `8000M`. MRIQC reads a bare number as GB and fMRIPrep as MB, so its size decides."""
    match = re.fullmatch(r"(?i)(\d+\.?\d*)\s*([MGT]?)i?B?", text)
    if not match or not float(match[1]):
        raise argparse.ArgumentTypeError(f"{text!r} is not an amount of memory such as 8G")
    unit = match[2].upper() or ("M" if float(match[1]) >= 1000 else "G")
    return float(match[1]) * {"M": 1 / 1024, "G": 1, "T": 1024}[unit]


def assignment(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not name or not value:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    return name, value
