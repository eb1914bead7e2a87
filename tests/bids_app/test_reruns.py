import pytest

from evensite.bids_app.cli import main


@pytest.fixture
def run(series_dataset, tmp_path):
    """Runs the command, and returns the steps that it did anew."""
    steps = tmp_path / "out" / "logs" / "steps"

    def stamps():
        return {path: path.stat().st_mtime_ns for path in steps.glob("*/*.json")}

    def redone(*words, status=0):
        before = stamps()
        assert main([str(series_dataset), str(tmp_path / "out"), *words]) == status
        return {path.parent.name for path, stamp in stamps().items() if before.get(path) != stamp}

    assert len(redone("participant", "group")) == 7
    return redone


def test_only_what_changed_is_redone(run, series_dataset, tmp_path, add_series):
    assert run("participant", "group", "--nprocs", "1") == set()
    add_series(series_dataset, 2)  # the same content, with a new date
    assert run("participant", "group") == set()
    add_series(series_dataset, 7)
    assert run("participant", "group") == {"sub-07", "group"}
    assert run("participant", "group", "--method", "covbat") == {"group"}
    next((series_dataset / "sub-03").rglob("*.json")).write_text('{"RepetitionTime": 2.5}')
    next((tmp_path / "out" / "sub-04").rglob("*relmat.tsv")).unlink()
    assert run("participant") == {"sub-03", "sub-04"}


def test_the_group_level_refuses_mixed_settings(run, tmp_path, capsys):
    run("participant", "--participant-label", "02", "--measures", "pearson")
    assert not list((tmp_path / "out" / "sub-02").rglob("*coherence*"))
    assert run("group", status=65) == set()
    assert "sub-01 and sub-02 were processed differently" in capsys.readouterr().err


def test_the_group_level_refuses_results_of_a_replaced_scan(run, series_dataset, capsys):
    old, new = (next((series_dataset / label).rglob("*.tsv")) for label in ("sub-03", "sub-04"))
    old.write_bytes(new.read_bytes())
    run("group", status=65)
    assert f"{old} has changed" in capsys.readouterr().err
    assert run("participant", "group", "--random-seed", "2") == {"sub-03", "group"}


def test_a_removed_scan_takes_its_results_with_it(run, series_dataset, tmp_path):
    next((series_dataset / "sub-03").rglob("*.tsv")).unlink()
    run("participant")
    assert not list((tmp_path / "out" / "sub-03").rglob("*.tsv"))


def test_a_mistyped_option_loses_no_results(run, tmp_path, contents):
    before = contents(tmp_path / "out" / "group")
    run("group", "--covariates", "agee", status=64)
    assert contents(tmp_path / "out" / "group") == before


def test_a_misspelt_plugin_is_named(series_dataset, tmp_path, capsys):
    (tmp_path / "plugin.yml").write_text("plugin: Multiproc")
    words = [
        series_dataset,
        tmp_path / "out",
        "participant",
        "--use-plugin",
        tmp_path / "plugin.yml",
    ]
    assert main(list(map(str, words))) == 64
    assert "cannot start the plugin 'Multiproc'" in capsys.readouterr().err


@pytest.mark.parametrize("plugin", ["Linear", "MultiProc"])
def test_nipypes_own_plugins_give_the_same_files(run, series_dataset, tmp_path, contents, plugin):
    (tmp_path / "plugin.yml").write_text(f"plugin: {plugin}\nplugin_args: {{n_procs: '2'}}\n")
    words = ["participant", "group", "--use-plugin", str(tmp_path / "plugin.yml")]
    assert main([str(series_dataset), str(tmp_path / "other"), *words]) == 0
    assert contents(tmp_path / "other") == contents(tmp_path / "out")
