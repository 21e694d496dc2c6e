import pandas as pd

from neuroworld.artefacts.tsv import read_tsv, write_tsv
from neuroworld.report.tables import by_model, latex, markdown


def test_the_papers_figures_appear_only_as_quoted_on_the_same_data_set_and_horizon():
    ours = pd.DataFrame([{"split": "season6", "model": "arx", "horizon": 20, "Pearson": 0.1}])
    assert len(by_model(ours, "table")) == len(by_model(ours.assign(horizon=50), "algonauts")) == 1
    table = by_model(ours, "algonauts").set_index("model")
    assert table.loc["neuroworld (quoted from the paper)", "Pearson"] == 0.2729


def test_users_names_stay_text_in_every_format(tmp_path):
    table = pd.DataFrame({"dataset": [r"a|b_\input{x} 5%"], "Pearson": [-0.25]})
    assert r"| a\|b\_\\input{x} 5% | -0.2500 |" in markdown(table)
    assert r"a\textbar{}b\_\textbackslash{}input\{x\} 5\% & -0.2500 \\" in latex(table)

    names = pd.DataFrame({"subject": ["=1+1", "'=x", "01", "NA", "-a"], "value": -1.5})
    write_tsv(tmp_path / "names.tsv", names)
    assert (tmp_path / "names.tsv").read_text().splitlines()[1] == "'=1+1\t-1.5"
    pd.testing.assert_frame_equal(read_tsv(tmp_path / "names.tsv"), names)
