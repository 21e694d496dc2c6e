from neuroworld.report.findings import find
from tests.report.planted import TOO_FEW, summaries


def said(scores, **rest):
    tables, shown = summaries(scores, **rest), next(iter(scores))
    findings = find(tables, "given", 20, ("persistence", "ar"), shown)
    return " ".join([findings.headline, *findings.sentences])


def test_a_clear_result_names_the_model_its_lead_and_the_movies_share():
    text = said({"neuroworld": 0.3, "persistence": 0.05, "ar": 0.2}, mismatch=0.15, share=0.09)
    assert text.startswith("neuroworld is best")
    assert "ahead of ar by 0.100 [0.090, 0.110]" in text
    assert "The movie helps: beyond the observed volume, it adds 0.090 [0.080, 0.100]" in text
    assert "in place of another, neuroworld gains 0.150 [0.140, 0.160]." in text
    assert "The figures show" not in text


def test_noise_shows_nothing_and_no_equivalence_either():
    text = said({"neuroworld": 0.203, "ar": 0.2}, mismatch=0.201, share=0.002)
    assert text.startswith("neuroworld leads, but not clearly")
    assert "The movie is not shown to help" in text
    assert "shows neither a gain nor that there is none" in text
    assert "No model that sees the movie is shown to beat autoregression" in text


def test_a_share_that_any_stimulus_would_give_is_not_the_movies():
    text = said({"neuroworld": 0.3, "ar": 0.2}, mismatch=0.3, share=0.1)
    assert "not shown to help" in text and "another stimulus may do as well" in text


def test_a_blind_winner_still_starts_from_the_response_to_the_movie():
    text = said({"neuroworld": 0.15, "ar": 0.2}, mismatch=0.1, share=0.03)
    assert "ar never sees the movie, but the volume that it starts from holds" in text


def test_another_models_share_and_figures_are_not_passed_off_as_the_winners():
    text = said({"neuroworld": 0.2, "tribe": 0.3}, mismatch=0.1, share=0.05)
    assert "share was not measured for tribe" in text
    assert "to the Pearson of neuroworld" in text
    assert "The figures show neuroworld. For those of tribe, set `interpret: tribe`." in text


def test_with_too_little_film_there_are_estimates_and_no_verdict():
    text = said({"neuroworld": 0.3, "ar": 0.2}, mismatch=0.1, share=0.1, margin=None)
    assert "too little test film for a verdict" in text and TOO_FEW in text
    assert "ahead of ar by 0.100." in text
    assert not any(word in text for word in ("is best", "shown", "Clearly", "[", "nan"))


def test_one_model_has_no_rival():
    assert said({"persistence": 0.04}, mismatch=0.04, share=0).startswith("persistence is the only")
