"""Parties whose tables are a query, a Stata file and an SPSS file train as if each had a clean CSV file."""

import tomllib

import pandas as pd
import pyreadstat
import tomli_w
from sklearn import svm

from tests.support import daemons
from tests.support.links.postgres import PASSWORD, postgres  # noqa: F401
from tests.support.studies import LocalStudy, assert_scores_agree, encode_with_pandas, patients, run, run_process


def configure(party, **keys):
    path = party / "party.toml"
    path.write_text(tomli_w.dumps(tomllib.loads(path.read_text()) | keys))
    (party / "data.csv").unlink(missing_ok=True)


def test_a_query_and_labelled_files_train_together_and_the_password_shows_nowhere(postgres, tmp_path):  # noqa: F811
    training, test = patients(), patients(100, seed=1)
    study = LocalStudy(tmp_path / "study", training, auto_approve=True)
    queried, stata, spss = study.parties
    postgres.store("patients", study.read(0))
    (queried / "cohort.sql").write_text("SELECT * FROM patients;\n")
    study.read(1).astype({"ward": "category", "label": "category"}).to_stata(stata / "rows.dta", write_index=False)
    coded = study.read(2).assign(label=lambda rows: 1 + (rows.label == "fair"), b=lambda rows: rows.b.fillna(-99))
    metadata = {"variable_value_labels": {"label": {1: "good", 2: "fair"}}, "missing_ranges": {"b": [-99]}}
    pyreadstat.write_sav(coded, spss / "rows.sav", **metadata)
    configure(queried, tables=["cohort.sql"], database=postgres.url)
    configure(stata, tables=["rows.dta"])
    configure(spss, tables=["rows.sav"])
    test.to_csv(tmp_path / "test.csv", index=False)

    with daemons.running(study.parties) as (daemon, *_):
        flags = ["--kernel", "linear", "--test", tmp_path / "test.csv", "--scores", tmp_path / "scores.csv"]
        results = [study.train("--disclose", "kernel", *flags), run("check", queried), run("party", "log", queried)]
        daemon.terminate()
        said = daemon.stdout.read().decode()
    assert [result.code for result in results] == [0, 0, 0], results
    peer = svm.SVC(kernel="linear").fit(encode_with_pandas(training), training.label)
    scores = pd.read_csv(tmp_path / "scores.csv").score
    assert_scores_agree(scores, peer.decision_function(encode_with_pandas(training, test)))

    configure(queried, database=postgres.url.replace("owner", "stranger"))
    results.append(run_process("party", "serve", queried, "--until-stdin-closes", input=""))
    assert results[-1].code == 2 and "refused the login" in results[-1].err
    assert PASSWORD not in f"{said}{results}"
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and PASSWORD.encode() in path.read_bytes()]

    configure(queried, database=postgres.url.replace("owner", f"owner:{PASSWORD}"))
    refused = run_process("party", "serve", queried, "--until-stdin-closes", input="")
    assert refused.code == 2 and "no password" in refused.err and PASSWORD not in repr(refused)
