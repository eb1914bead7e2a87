"""The names of the group's quality tables and page."""

from pathlib import Path

SUFFIXES = ("T1w", "T2w", "bold")
FINDINGS = ("outliers", "site_tests", "acquisition")


def metrics_table(out_dir: Path, suffix: str) -> Path:
    """`group_T1w.tsv`, where MRIQC puts it."""
    return out_dir / f"group_{suffix}.tsv"


def findings_table(out_dir: Path, name: str) -> Path:
    return out_dir / "group" / f"quality_{name}.tsv"


def page(out_dir: Path) -> Path:
    return out_dir / "group" / "quality.html"


def remove_others(out_dir: Path, written: list[Path]) -> None:
    """Delete those of these files that an earlier run wrote and this one did not."""
    tables = [metrics_table(out_dir, suffix) for suffix in SUFFIXES]
    findings = [findings_table(out_dir, name) for name in FINDINGS]
    for path in {*tables, *findings, page(out_dir)}.difference(written):
        path.unlink(missing_ok=True)
