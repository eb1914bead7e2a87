"""The built image, on real scans. `.ci/container` builds it and runs these."""

import os
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from evensite.bids_app import docker_wrapper

IMAGE = os.environ.get("EVENSITE_TEST_IMAGE")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not IMAGE, reason="set EVENSITE_TEST_IMAGE")]
OPTIONS = ["--participant-label", "decnef01", "ixi012", "--atlases", "aal", "gordon"]
STRANGER = "4321:4321"


@pytest.fixture(scope="module")
def bids(shared_data):
    return (shared_data / "heads").resolve()


@pytest.fixture(scope="module")
def native(bids, command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("native")
    shutil.copytree(bids.with_name("atlas-Gordon"), folder / "gordon")
    words = [*command, bids, folder / "out", "participant", "group", *OPTIONS]
    subprocess.run(words, check=True, env=os.environ | {"EVENSITE_DATA": str(folder)})
    return folder / "out"


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out").chmod(0o777)
    return tmp_path / "out"


def assert_same_results(out, native):
    tables = [path.relative_to(native) for path in native.rglob("*.tsv")]
    assert Path("group_T1w.tsv") in tables
    assert any("Gordon_stat-pearson" in table.name for table in tables)
    for table in tables:
        found, expected = (pd.read_csv(root / table, sep="\t") for root in (out, native))
        pd.testing.assert_frame_equal(found, expected, rtol=1e-6, atol=1e-6, obj=str(table))
    for image in native.glob("sourcedata/**/*.nii.gz"):
        assert (out / image.relative_to(native)).read_bytes() == image.read_bytes()


def test_docker_run_as_a_stranger_with_no_home_network_or_writable_root(bids, out, native):
    limits = ["--read-only", "--network=none", f"--user={STRANGER}", "--env=HOME=/nonexistent"]
    seen = ["--env=NUMBA_DEBUG_CACHE=1"]
    mounts = [f"--volume={bids}:/bids:ro", f"--volume={out}:/out"]
    words = [*limits, *seen, *mounts, IMAGE, "/bids", "/out", "participant", "group", *OPTIONS]
    log = subprocess.run(["docker", "run", "--rm", *words], check=True, stdout=subprocess.PIPE)
    assert b"data loaded from '/opt/evensite" in log.stdout
    assert_same_results(out, native)


def test_the_wrapper_streams_the_log_and_passes_on_the_status(bids, out, native, capfd):
    start = ["--image", IMAGE, str(bids), str(out)]
    assert docker_wrapper.main([*start, "group"]) == 18
    assert "no participant outputs" in capfd.readouterr().err
    assert docker_wrapper.main([*start, "participant", "group", *OPTIONS]) == 0
    assert "Group report" in capfd.readouterr().out
    assert_same_results(out, native)


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs docker-compose")
def test_compose_runs_the_stages_in_order(bids, out, native):
    given = {"BIDS_DIR": bids, "OUT_DIR": out, "RUN_AS": STRANGER, "EVENSITE_IMAGE": IMAGE}
    env = os.environ | {name: str(value) for name, value in given.items()}
    env["OPTIONS"] = " ".join(OPTIONS)
    compose = ["docker-compose", "--file", Path(__file__).parents[2] / "compose.yaml"]
    try:
        subprocess.run([*compose, "up"], check=True, env=env)
    finally:
        subprocess.run([*compose, "down", "--volumes"], check=True, env=env)
    assert_same_results(out, native)
