from evensite.dataset.study_tables import read_metric_rows, read_rating_rows


def test_contrasts_of_one_participant_are_different_scans(tmp_path):
    path = tmp_path / "ratings.csv"
    path.write_text("bids_name,defaced,rater,rating\nsub-1_T1w,0,a,2\nsub-1_run-2_T2w,0,a,3\n")
    assert read_rating_rows(path).rows["scan"].tolist() == ["T1w", "run-2_T2w"]


def test_an_empty_site_column_is_no_site_column(tmp_path):
    path = tmp_path / "iqms.csv"
    path.write_text("subject,defaced,site,cjv\n1,0,n/a,0.4\n1,1,,0.5\n")
    assert read_metric_rows(path)["site"].tolist() == ["all", "all"]
