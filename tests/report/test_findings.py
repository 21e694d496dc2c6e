import numpy as np
import pytest

from neuroworld.report.findings import find
from tests.report.planted import summaries


def said(scores, **rest):
    findings = find(summaries(scores, **rest), "given", 20, blind=("persistence", "ar"))
    return " ".join([findings.headline, *findings.sentences])


def test_a_clear_result_names_the_model_its_lead_and_the_movies_share():
    text = said({"neuroworld": 0.3, "persistence": 0.05, "ar": 0.2}, mismatch=0.15, share=0.09)
    assert text.startswith("neuroworld is best")
    assert "ahead of ar by 0.100 [0.090, 0.110]: the interval excludes zero" in text
    assert "30% of its score" in text
    assert "agree" not in text


def test_noise_unrelated_to_the_movie_is_reported_as_such():
    text = said({"neuroworld": 0.203, "ar": 0.2}, mismatch=0.201, share=0.002)
    assert text.startswith("neuroworld leads, but not clearly")
    assert "no evidence that the movie helps" in text
    assert "aligned and mismatched scores agree" in text
    assert "No model that sees the movie is shown to beat autoregression" in text


def test_a_winner_that_never_sees_the_movie_is_said_to():
    text = said({"neuroworld": 0.15, "ar": 0.2}, mismatch=0.1, share=0.03)
    assert "None of its score is due to the movie, which ar never sees" in text


def test_another_models_share_is_not_passed_off_as_the_winners():
    text = said({"neuroworld": 0.2, "tribe": 0.3}, mismatch=0.1, share=0.05)
    assert "share of its score was not measured" in text
    assert "The movie helps: neuroworld gains" in text


@pytest.mark.parametrize("margin", [0, np.nan])
def test_nothing_is_sure_without_an_interval(margin):
    text = said({"neuroworld": 0.3, "ar": 0.2}, mismatch=0.1, share=0.1, margin=margin)
    assert "not clearly" in text
    assert "too little test data" in text
    assert "nan" not in text


def test_one_model_has_no_rival():
    assert said({"persistence": 0.04}, mismatch=0.04, share=0).startswith("persistence is the only")
