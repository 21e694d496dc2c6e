import base64
import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from PIL import Image

from neuroworld.artefacts.tsv import read_tsv, write_tsv
from neuroworld.jobs import figures
from neuroworld.report import cortex, style
from neuroworld.simulation.brain import ABSENT, planted_parcels
from neuroworld.simulation.literature import PLANTED_TERMS
from tests.report import planted
from tests.stimuli.movies import beep, counter_frames, counter_of, write_media

FIGURES = [name for name, figure in figures.FIGURES.items() if figure.table]
FIGURES.remove("backbones")


@pytest.fixture(scope="module", autouse=True)
def small_pictures():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(style.RC, "savefig.dpi", 40)
        yield


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Its first movie counts its frames, ten a second, and beeps at 2 s."""
    study = planted.simulated_study(tmp_path_factory.mktemp("results"), decoding={"spins": 99})
    planted.write_results(study)
    planted.build_terms(study)
    (movie,) = next(iter(study.tables.stimuli.values())).video
    movie.parent.mkdir(parents=True)
    write_media(movie, counter_frames(40), np.arange(40) / 10, [beep(2.0, 4.0)])
    return study


@pytest.fixture(scope="module")
def tables(study):
    return {figure: planted.build_table(study, figure) for figure in FIGURES}


@pytest.fixture(scope="module")
def page(study, tables):
    planted.draw(study, *tables)
    return planted.build_page(study)


def test_each_modality_wins_and_colours_its_planted_parcels(tables):
    mosaic = tables["mosaic"]
    winners = mosaic[mosaic["wins"]].set_index("id")["modality"]
    colours = cortex.paint_mosaic(mosaic).colours
    for channel, modality in enumerate(["text", "audio", "video"]):
        ids = planted_parcels()[modality]
        assert set(winners[ids]) == {modality}
        assert set(colours[ids].argmax(axis=1)) == {channel}
    assert len(winners) == sum(map(len, planted_parcels().values()))
    assert (colours[np.setdiff1d(planted.IDS, [*winners.index, *ABSENT])] == 1).all()  # no winner
    assert (colours[[0, *ABSENT]] == cortex.MISSING).all()


def test_the_planted_terms_rank_first(tables):
    gain = tables["alignment_gain"]
    terms = gain[gain["kind"] == "term"]
    assert set(terms["term"][:9]) == {term for own in PLANTED_TERMS.values() for term in own}
    recorded = terms.iloc[0][["spun", "method", "tail", "spin_seed", "spins", "literature"]]
    assert list(recorded) == ["gain", "alexander_bloch", "upper", 0, 99, "simulated"]
    tops = gain[gain["kind"] == "profile"].groupby("id")["term"].first()
    for modality, ids in planted_parcels().items():
        assert tops[tops.index.isin(ids)].item() in PLANTED_TERMS[modality]


def test_a_supplied_table_ranks_its_planted_match_first(tmp_path):
    maps = pd.DataFrame(np.random.default_rng(0).random((5, 1000)), columns=planted.IDS)
    maps.loc[3] = np.isin(planted.IDS, np.concatenate(list(planted_parcels().values()))) * 1.0
    write_tsv(tmp_path / "mine.tsv", maps.iloc[:, ::-1].assign(term=[*"abcde"]))
    decoding = {"table": tmp_path / "mine.tsv", "spins": 200}
    study = planted.simulated_study(tmp_path, decoding=decoding)
    planted.write_results(study)
    planted.build_terms(study)
    terms = planted.build_table(study, "alignment_gain").query("kind == 'term'")
    assert terms["term"].iloc[0] == "d"
    assert list(terms["passed"]) == [True, False, False, False, False]


def test_a_test_film_too_short_for_mismatch_is_said_to_be(study, tmp_path):
    shutil.copytree(study.config.results / "literature", tmp_path / "literature")
    short = planted.simulated_study(tmp_path)
    planted.write_results(short)
    planted.edit(short, "by_parcel", lambda table: table.query("condition != 'mismatch'"))
    for name in ("parcel_tests", "network_gains"):
        planted.edit(short, name, lambda table: table.query("contrast != 'alignment_gain'"))
    for figure in ("conditions", "alignment_gain"):
        planted.build_table(short, figure)
        planted.draw(short, figure, suffixes=[".svg"])
        assert "too short for Mismatch" in (tmp_path / f"demo/figures/{figure}.svg").read_text()


def test_the_strip_puts_frames_and_sound_at_their_times(tables):
    strip = tables["strip"]
    frames = strip[strip["kind"] == "frame"]
    pictures = [np.array(Image.open(io.BytesIO(base64.b64decode(j)))) for j in frames["jpeg"]]
    assert list(map(counter_of, pictures)) == [int(10 * time_s) for time_s in frames["film_s"]]
    loud = strip[(strip["kind"] == "sound") & (strip["value"] > 0.1)]
    assert list(loud["film_s"]) == pytest.approx([2.025, 2.075])


def test_a_parcel_is_drawn_where_it_lies():
    """Left visual cortex is at the back of the left views, and in neither right one."""
    left_visual = pd.Series(np.isin(planted.IDS, planted_parcels()["video"]) & (planted.IDS <= 500))
    left_visual.index = planted.IDS
    painted = cortex.paint_differences(left_visual * 0.2)
    assert painted.scale.get_clim() == (-0.2, 0.2)
    cortex.draw_views(figure := Figure(), painted)
    places = {}
    for axes in figure.axes[:4]:
        pixels = axes.images[0].get_array().astype(int)
        columns = np.nonzero(pixels[..., 0] > pixels[..., 1] + 40)[1]
        places[axes.get_title()] = round(columns.mean() / pixels.shape[1]) if len(columns) else None
    assert places == {
        "Left lateral": 1,
        "Left medial": 0,
        "Right lateral": None,
        "Right medial": None,
    }


def test_figures_and_their_tables_say_simulated_and_not_past_only(study, tables):
    for table in tables.values():
        assert set(table["data"]) == {"simulated"}
        assert set(table["inputs"]) == {"whole-run cleaning"}
    planted.draw(study, "lag", suffixes=[".svg"])
    svg = (study.folder / "figures/lag.svg").read_text()
    assert "Simulated data. Not past-only: whole-run cleaning." in svg
    assert "video, peak at 5 s" in svg


def test_the_page_is_offline_and_links_each_figure_to_its_files(page):
    assert len(re.findall('<img src="data:', page)) == len(FIGURES)
    assert not re.search(r'src="(?!data:)|href="(?!#|demo/|tables/)|url\(|@import', page)
    for name in FIGURES:
        assert all(f'href="demo/figures/{name}.{end}"' in page for end in ("png", "svg", "tsv"))


def test_noise_gets_no_marked_parcel_and_no_term(study, tables):
    planted.draw(study, "multimodal_gain", suffixes=[".svg"])
    svg = (study.folder / "figures/multimodal_gain.svg").read_text()
    assert "0 of 998 parcels pass" in svg and "No parcel passes, so no term can." in svg
    assert "Mean gain, with 95% interval" in svg and "Correlation over studies" not in svg


def test_the_rotatable_cortex_holds_the_figures_values(study, page):
    shown = json.loads(re.search('<script type="application/json">(.*?)</script>', page)[1])
    pearson = read_tsv(Path(study.folder, "figures/cortex.tsv"))["pearson"]
    assert shown["layers"][0]["values"][903].startswith(f"{pearson[903]:.3f}")
    assert {layer["values"][532] for layer in shown["layers"]} == {"no data"}
    assert len(shown["layers"]) == 5


def test_backbones_are_ranked_by_what_each_adds_alone(tmp_path):
    extra = {"words": {"checkpoint": "plain-text"}}
    study = planted.simulated_study(tmp_path, features={"extra": extra})
    planted.write_results(study)
    planted.edit(study, "contrasts", lambda t: t.replace("_text$", "_words", regex=True))
    planted.build_table(study, "backbones")
    planted.draw(study, "backbones", suffixes=[".svg"])
    svg = (study.folder / "figures/backbones.svg").read_text()
    assert (
        svg.index(">video<")
        < svg.index(">audio<")
        < svg.index(">words<")
        < svg.index(">plain-text<")
    )
    assert "Model: neuroworld. Split: random." in svg
