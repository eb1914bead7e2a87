import os

from evensite.bids_app import docker_wrapper
from evensite.bids_app.forwarding import make_absolute


def test_host_paths_become_mounts_and_only_outputs_are_writable(
    series_dataset, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for name in ("atlases", "store"):
        (tmp_path / name).mkdir()
    (tmp_path / "store/table.tsv").touch()
    (series_dataset / "sub-01/linked.tsv").symlink_to(tmp_path / "store/table.tsv")
    words = "series out participant -w work --atlases aal atlases/mine.nii.gz"
    args = docker_wrapper.wrapper_parser().parse_args(words.split())
    make_absolute(args)
    settings = docker_wrapper.container_settings(args, {})
    writable = {mount["Source"]: not mount["ReadOnly"] for mount in settings["mounts"]}
    expected = {"series": False, "atlases": False, "store": False, "out": True, "work": True}
    assert writable == {str(tmp_path / name): value for name, value in expected.items()}
    assert str(tmp_path / "atlases/mine.nii.gz") in settings["command"]
    assert settings["user"] == f"{os.getuid()}:{os.getgid()}"
    assert (settings["read_only"], settings["network_mode"]) == (True, "none")


def test_no_engine_is_one_sentence(series_dataset, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")
    assert docker_wrapper.main([str(series_dataset), str(tmp_path / "out"), "participant"]) == 69
    (line,) = capsys.readouterr().err.splitlines()
    assert "Docker is not running" in line
