import numpy as np
import pytest

from neuroworld.errors import InputError
from neuroworld.interpretation.terms import choose_terms, read_term_table

VOCABULARY = ("auditory", "working memory", "visual")


def saved(tmp_path, text):
    (path := tmp_path / "terms.csv").write_text(text)
    return path


def test_case_underscores_and_repeats_do_not_matter(tmp_path):
    path = saved(tmp_path, "Term\nVisual\n working_memory \n\nvisual\n")
    assert choose_terms(path, VOCABULARY) == [2, 1]


def test_every_typo_is_named_with_its_line(tmp_path):
    with pytest.raises(InputError, match=r"(?s)line 2: 'auditry'.*'auditory'\?.*line 4: 'xyz'"):
        choose_terms(saved(tmp_path, "term\nauditry\nvisual\nxyz\n"), VOCABULARY)


def test_a_table_is_joined_by_parcel_id(tmp_path):
    table = read_term_table(saved(tmp_path, "3;term;1;2\n0,5;pain;1;n/a\n"), [1, 2, 3])
    np.testing.assert_array_equal(table.loc["pain"], [1, np.nan, 0.5])


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("term,1\npain,1\n", "lacks '2'"),
        ("term,0,1\npain,1,1\n", "has '0'"),
        ("term,1,2\npain,1,1\npain,2,2\n", "line 3: the term 'pain'"),
        ("term,1,2\npain,1,1\nsee above\n", "line 3: the row has no value"),
        ("term,1,2\n", "lists no term"),
    ],
)
def test_a_wrong_table_is_refused(tmp_path, text, fault):
    with pytest.raises(InputError, match=fault):
        read_term_table(saved(tmp_path, text), [1, 2])
