import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neuroworld.artefacts.user_table import numbers, read_text, read_user_table
from neuroworld.errors import InputError

NAMES = st.text("ab01é ,;'\"", min_size=1, max_size=6).map(str.strip).filter(bool)
VALUES = st.floats(-1e6, 1e6).map(lambda value: f"{value:.4f}")


def read(tmp_path, text, required=()):
    path = tmp_path / "table.csv"
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return read_user_table(path, required), path


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(
    rows=st.lists(st.tuples(NAMES, VALUES), min_size=1, max_size=5),
    delimiter=st.sampled_from("\t;,"),
    mark=st.sampled_from(".,"),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    above=st.sampled_from([[], [["Runs"]], [["Study 1, 2024"], []]]),
    required=st.sampled_from([(), ("name",), ("name", "onset")]),
)
def test_any_way_of_saving_gives_the_same_table(
    tmp_path_factory, rows, delimiter, mark, newline, above, required
):
    writer = csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator=newline)
    writer.writerows([*above, [" Name", "ONSET "]])
    writer.writerows([name, value.replace(".", mark)] for name, value in rows)
    folder = tmp_path_factory.getbasetemp()
    table, path = read(folder, "\ufeff" + text.getvalue() + newline, required)
    assert table["name"].tolist() == [name for name, _ in rows]
    assert numbers(table, "onset", path).tolist() == [float(value) for _, value in rows]
    assert table.index[0] == len(above) + 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a\tb\nn/a\tx\n\ty\n−1e-3\tz\n", [np.nan, np.nan, -0.001]),
        ("a;b\n1,490;x\n", [1.49]),
        ("a;b\n1.490;x\n", [1.49]),
        ("a\tb\n1,490\t0,5\n", [1.49]),
        ("a\tb\n1.490\t1,2\n", [1.49]),
    ],
)
def test_numbers(tmp_path, text, expected):
    table, path = read(tmp_path, text)
    np.testing.assert_array_equal(numbers(table, "a", path), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\tb\n1,490\tx\n", "line 2: a is '1,490', whose mark could group thousands"),
        ("a;b\n1.490;0,5\n", "line 2: a is '1.490', whose mark could group thousands"),
        ("a\tb\n2.5\tx\n1,490\tx\n", "line 3: a is '1,490', whose mark"),
        ("a\tb\n\n2 s\tx\n", "line 3: a is '2 s', which is not a number"),
        ("a\tb\ninf\tx\n", "not a number"),
        ("a,b\n1,5,x\n", "line 2: 3 cells under 2 headers"),
        ('a\tb\n1\t"Hello\n2\tyou"\n', "line 2: a quote swallows"),
        ("a\tA\n1\t2\n", "two columns named 'a'"),
        ("b\tc\n1\t2\n", "no column 'a'; it has 'b', 'c'"),
        ("\n\n", "is empty"),
        (b"a\tb\n1\t\x81\n", "not UTF-8"),
    ],
)
def test_what_cannot_be_read_for_sure_is_refused_by_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        table, path = read(tmp_path, text, ("a",))
        numbers(table, "a", path)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    text=st.text(st.characters(exclude_categories=("Cs", "Cc"), exclude_characters="\ufeff")),
    western=st.text("aé üßœ€–\t\n", max_size=20),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_text_is_read_in_the_encoding_it_was_saved_in(tmp_path_factory, text, western, encoding):
    western = western.replace("ß", "ße").replace("é", "ée")  # or the bytes could be UTF-8
    text = "# coding: cp1252 " + western + text * (encoding != "cp1252")
    path = tmp_path_factory.getbasetemp() / "text"
    path.write_text(text, encoding, newline="\r\n")
    assert read_text(path) == text


def test_a_data_frame_is_read_as_its_file_would_be():
    frame = pd.DataFrame({" Onset": [0.1 + 0.2, None, 1.234], "Word": ["a, b", '"', "c"]})
    table = read_user_table(frame.set_index("Word"), ["onset"])
    assert table["word"].tolist() == ["a, b", '"', "c"]
    np.testing.assert_array_equal(numbers(table, "onset", "words"), [0.1 + 0.2, np.nan, 1.234])
    with pytest.raises(InputError, match="words, line 1: the header has no column 'duration'"):
        read_user_table(frame, ["duration"], "words")
