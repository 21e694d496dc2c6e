"""The tables of the paper's Figs. 7 and 8: a map of gains, and its cognitive decoding."""

import numpy as np
import pandas as pd

from neuroworld.fmri.atlas import schaefer_atlas
from neuroworld.fmri.geometry import centroids_mm, standard_surface, study_atlases
from neuroworld.interpretation.figure_tables import Selection
from neuroworld.interpretation.spins import (
    count_spins,
    fewest_passing,
    make_spins,
    moran_surrogates,
    term_tests,
)

PROFILED_PARCELS, PROFILE_TERMS = 3, 20


def alignment_gain(selection: Selection) -> pd.DataFrame:
    return _decoded(selection, "alignment_gain")


def multimodal_gain(selection: Selection) -> pd.DataFrame:
    table = _decoded(selection, "multimodal_gain")
    rivals = selection.rows("parcel_tests", contrast="multimodal_gain").set_index("parcel")["other"]
    return table.assign(best_unimodal=table["id"].map(rivals))


def _decoded(selection: Selection, contrast: str) -> pd.DataFrame:
    """Rows of four kinds: `parcel` and `network` (gains), `profile` (r) and `term` (cosine)."""
    parcels, networks = (
        selection.tested(contrast),
        selection.rows("network_gains", contrast=contrast),
    )
    parts = {
        "parcel": parcels.reset_index(),
        "network": networks[["network", "value", "low", "high"]],
    }
    if "term_maps" in selection.tables and parcels["value"].notna().any():
        maps, profiles = (
            selection.tables[name].set_index("term").rename(columns=int)
            for name in ("term_maps", "term_profiles")
        )
        if parcels["passed"].any():
            parts["profile"] = _profiles(parcels[parcels["passed"]], profiles)
        parts["term"] = _terms(selection, parcels, maps, **selection.settings["spin_test"])
    table = pd.concat([part.assign(kind=kind) for kind, part in parts.items()], ignore_index=True)
    table.insert(0, "kind", table.pop("kind"))
    return table.astype({"id": "Int64"}).assign(literature=selection.settings["literature"])


def _profiles(parcels: pd.DataFrame, profiles: pd.DataFrame) -> pd.DataFrame:
    """The top terms of the parcels that gain most, each from a different network."""
    ranked = parcels.sort_values("value", ascending=False)
    chosen = ranked.drop_duplicates("network").head(PROFILED_PARCELS)
    tops = {parcel: profiles[parcel].nlargest(PROFILE_TERMS) for parcel in chosen.index}
    table = pd.concat(tops, names=["id"]).rename("value").reset_index()
    return table.join(chosen[["name", "network"]], on="id")


def _terms(
    selection: Selection,
    parcels: pd.DataFrame,
    maps: pd.DataFrame,
    spins: int | None,
    fdr: float,
    seed: int,
) -> pd.DataFrame:
    count, size = count_spins(spins, len(maps), fdr), selection.settings["atlas_size"]
    atlas = (
        schaefer_atlas(size)
        if size
        else study_atlases(selection.atlas, selection.tables["parcels"])[0]
    )
    sphere = None if atlas.volume else standard_surface(atlas, "sphere")
    if sphere and all(side.any() for side in sphere.labels):
        ids, moves = make_spins(sphere.vertices, sphere.labels, count, seed)
        method = "alexander_bloch"
    else:
        placed = centroids_mm(atlas).join(parcels["value"]).dropna()
        ids, method = placed.index.to_numpy(), "moran"
        moves = moran_surrogates(
            placed["value"].to_numpy(), placed[[*"xyz"]].to_numpy(), count, seed
        )
    gains = parcels.reindex(ids)
    terms = maps.reindex(columns=ids).to_numpy(float)
    result = term_tests(
        gains["value"].to_numpy(), gains["passed"].eq(True).to_numpy(), terms, moves
    )
    if method == "moran":
        result[["p_spin", "q_spin"]] = np.nan
    result = result.assign(
        term=maps.index,
        passed=result["q"] <= fdr,
        fdr=fdr,
        spins=count,
        fewest_passing=fewest_passing(count, len(maps), fdr),
        spin_seed=seed,
        spun="gain",
        tail="upper",
        method=method,
    )
    return result.sort_values(["value", "cosine_spin"], ascending=False)
