import json

import pytest
from bids import BIDSLayout

from evensite.dataset.index import Selection, read_study
from evensite.methods.errors import DataError, UsageError

FILES = {
    "dataset_description.json": {"Name": "Names only", "BIDSVersion": "1.10.0"},
    "task-rest_bold.json": {"RepetitionTime": 2, "EchoTime": 0.03},
    "task-other_bold.json": {"RepetitionTime": 9},
    "sub-01/ses-a/anat/sub-01_ses-a_T1w.nii.gz": None,
    "sub-01/ses-b/func/sub-01_ses-b_task-rest_run-1_bold.nii.gz": None,
    "sub-01/ses-b/func/sub-01_ses-b_task-rest_run-2_bold.nii": None,
    "sub-01/ses-b/func/sub-01_ses-b_task-rest_run-2_bold.json": {"RepetitionTime": 3},
    "sub-010/func/sub-010_task-other_bold.nii.gz": None,
    "sub-010/anat/T1.nii.gz": None,
    "derivatives/x/sub-01/func/sub-01_task-rest_desc-preproc_bold.nii.gz": None,
}


@pytest.fixture
def root(tmp_path):
    for name, content in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(json.dumps(content))
    return tmp_path


def scans(root, **selection):
    study = read_study(root, Selection(**selection))
    return [scan for person in study.participants for scan in person.scans]


def test_metadata_is_inherited_as_pybids_inherits_it(root):
    layout, found = BIDSLayout(root), scans(root)
    assert len(found) == 4
    assert [scan.metadata for scan in found] == [layout.get_metadata(scan.path) for scan in found]


def test_a_malformed_sidecar_costs_its_own_scan_alone(root):
    (root / "task-other_bold.json").write_text("{'RepetitionTime': 9,}")
    *good, bad = scans(root)
    assert [scan.metadata.get("RepetitionTime") for scan in good] == [None, 2, 3]
    with pytest.raises(DataError, match=r"task-other_bold\.json is not valid JSON"):
        _ = bad.metadata


def test_selection(root):
    assert {scan.participant for scan in scans(root, participants=["01"])} == {"sub-01"}
    assert [scan.suffix for scan in scans(root, sessions=["ses-a"])] == ["T1w"]
    assert [scan.name for scan in scans(root, tasks=["other"], modalities=["bold"])] == [
        "sub-010_task-other_bold"
    ]
    person = read_study(root, Selection(modalities=["bold"])).participants[0]
    assert [scan.name for scan in person.anatomy] == ["sub-01_ses-a_T1w"]


def test_a_filter_file_narrows_its_own_kind_of_scan(root):
    path = root / "filter.json"
    path.write_text('{"bold": {"datatype": "func", "run": 2}}')
    assert [scan.entities.get("run") for scan in scans(root, filter_file=path)] == [None, "2"]
    path.write_text('{"bold": {"run": null}, "t1w": {"session": "b"}}')
    assert [scan.participant for scan in scans(root, filter_file=path)] == ["sub-010"]
    path.write_text('{"bold": {"colour": "red"}}')
    with pytest.raises(UsageError, match=r"filter\.json.*colour"):
        scans(root, filter_file=path)
