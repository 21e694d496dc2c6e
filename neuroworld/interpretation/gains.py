"""The tables of the paper's Figs. 7 and 8: a map of gains, and its cognitive decoding."""

import pandas as pd

from neuroworld.fmri.atlas import read_mesh, vertex_labels
from neuroworld.interpretation.figure_tables import Selection
from neuroworld.interpretation.spins import count_spins, fewest_passing, make_spins, spin_test

PROFILED_PARCELS, PROFILE_TERMS = 3, 20


def alignment_gain(selection: Selection) -> pd.DataFrame:
    return _decoded(selection, selection.by_parcel() - selection.by_parcel(condition="mismatch"))


def multimodal_gain(selection: Selection) -> pd.DataFrame:
    """Each parcel's rival is chosen on `val`: the largest of several test scores is biased up."""
    rivals = selection.unimodal("val").dropna().idxmax(axis=1)
    test = selection.unimodal("test")
    best = pd.Series({parcel: test.at[parcel, name] for parcel, name in rivals.items()})
    table = _decoded(selection, selection.by_parcel() - best)
    return table.assign(best_unimodal=table["id"].map(rivals))


def _decoded(selection: Selection, gain: pd.Series) -> pd.DataFrame:
    """Rows of four kinds: `parcel` and `network` (gains), `profile` (r) and `term` (cosine)."""
    parcels = selection.parcels.assign(value=gain)
    parts = {
        "parcel": parcels.reset_index(),
        "network": parcels.groupby("network", sort=False)["value"].mean().reset_index(),
    }
    if "term_maps" in selection.tables and gain.notna().any():
        maps, profiles = (
            selection.tables[name].set_index("term").rename(columns=int)
            for name in ("term_maps", "term_profiles")
        )
        parts["profile"] = _profiles(parcels, profiles)
        parts["term"] = _spun(parcels["value"], maps, **selection.settings["spin_test"])
    table = pd.concat([part.assign(kind=kind) for kind, part in parts.items()], ignore_index=True)
    table.insert(0, "kind", table.pop("kind"))
    return table.astype({"id": "Int64"}).assign(literature=selection.settings["literature"])


def _profiles(parcels: pd.DataFrame, profiles: pd.DataFrame) -> pd.DataFrame:
    """The top terms of the parcels that gain most, each from a different network."""
    ranked = parcels.dropna(subset="value").sort_values("value", ascending=False)
    chosen = ranked.drop_duplicates("network").head(PROFILED_PARCELS)
    tops = {parcel: profiles[parcel].nlargest(PROFILE_TERMS) for parcel in chosen.index}
    table = pd.concat(tops, names=["id"]).rename("value").reset_index()
    return table.join(chosen[["name", "network"]], on="id")


def _spun(
    gain: pd.Series, maps: pd.DataFrame, spins: int | None, fdr: float, seed: int
) -> pd.DataFrame:
    count = count_spins(spins, len(maps), fdr)
    ids, samples = make_spins(read_mesh("sphere")[0], vertex_labels(len(gain)), count, seed)
    result = spin_test(gain[ids].to_numpy(), maps[ids].to_numpy(float), samples)
    result = result.rename(columns={"cosine": "value"}).assign(
        term=maps.index,
        passed=result["q"] <= fdr,
        fdr=fdr,
        spins=count,
        fewest_passing=fewest_passing(count, len(maps), fdr),
        spin_seed=seed,
        spun="gain",
        tail="upper",
        method="alexander_bloch",
    )
    return result.sort_values("value", ascending=False)
