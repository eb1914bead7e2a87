import tomllib
from fnmatch import fnmatch
from pathlib import Path

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def test_a_wheel_gets_every_source_file():
    settings = PROJECT["tool"]["setuptools"]
    packages = {Path(*name.split(".")[1:]) for name in settings["packages"]}
    patterns = ["*.py", *settings["package-data"]["*"]]
    packaged = {p for package in packages for glob in patterns for p in (ROOT / package).glob(glob)}
    sources = {
        path
        for folder in settings["package-dir"].values()
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and not fnmatch(str(path), "*/__pycache__/*")
    }
    assert sources - packaged == set()


def test_compose_names_this_version():
    assert f"evensite:{PROJECT['project']['version']}}}" in (ROOT / "compose.yaml").read_text()
