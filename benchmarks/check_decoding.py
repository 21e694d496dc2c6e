"""Check decoding on the real Neurosynth v7 topics: `python -m benchmarks.check_decoding FOLDER`.

FOLDER holds `neurosynth/` (v7 with LDA50) and `schaefer_2018/` (1000 parcels, 2 mm) as NiMARE and
nilearn cache them, and NiMARE's answers in `reference/`, which docs/interpretation.md describes.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from scipy import ndimage

from neuroworld.fmri.atlas import read_mesh, vertex_labels
from neuroworld.interpretation.neurosynth import check_v7, read_literature
from neuroworld.interpretation.spins import count_spins, make_spins, spin_test
from neuroworld.interpretation.term_maps import association_z, roi_profiles, study_maps
from neuroworld.interpretation.terms import v7_files

PARCELS, SAMPLE, MIN_WEIGHT = 1000, 500, 0.05
HESCHL_MM = np.array([48, -20, 8])  # and its mirror image


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    files = v7_files(folder / "neurosynth", "LDA50")
    check_v7(files, "LDA50")
    literature = read_literature(files)
    atlas = nib.load(next(folder.glob("schaefer_2018/*_1000Parcels_7Networks_*2mm.nii.gz")))
    ids, weights = np.arange(1, PARCELS + 1), literature.weights.toarray()

    def difference(values: np.ndarray, name: str) -> np.ndarray:
        reference = pd.read_csv(folder / "reference" / name, sep="\t", index_col=0)
        reference = reference.T if reference.index.name == "parcel" else reference
        ours = pd.DataFrame(values, literature.terms, ids)
        theirs = reference.to_numpy()
        error = np.abs(ours.loc[reference.index, reference.columns.astype(int)].to_numpy() - theirs)
        print(f"{name}: largest difference {error.max():.1e}")
        return error

    early = literature.peak_study < SAMPLE
    sample = replace(
        literature,
        peaks_mm=literature.peaks_mm[early],
        peak_study=literature.peak_study[early],
        weights=literature.weights[:SAMPLE],
    )
    maps = study_maps(sample, atlas, PARCELS)
    z = association_z(maps, weights[:SAMPLE], MIN_WEIGHT, -np.inf)
    r = roi_profiles(maps, weights[:SAMPLE])
    agrees = (difference(z, "nimare_association_z_first500.tsv") < 1e-5).all()
    agrees &= (difference(r, "nimare_roi_association_r_first500.tsv") < 1e-5).all()

    maps = study_maps(literature, atlas, PARCELS)
    z = association_z(maps, weights, MIN_WEIGHT, -np.inf)
    rounding = 5e-5 * np.abs(z)  # this table is stored to five digits
    beyond = difference(z, "lda50_association_z_schaefer1000.tsv.gz") - rounding
    print(f"  beyond its rounding: {max(beyond.max(), 0):.1e}")
    agrees &= (beyond < 1e-5).all()

    labels = np.asarray(atlas.dataobj).astype(int)
    centres = nib.affines.apply_affine(
        atlas.affine, ndimage.center_of_mass(labels > 0, labels, ids)
    )
    centres[:, 0] = np.abs(centres[:, 0])
    auditory = np.exp(-((centres - HESCHL_MM) ** 2).sum(axis=1) / (2 * 12**2))
    count = count_spins(None, len(literature.terms), fdr=0.05)
    spun, spins = make_spins(read_mesh("sphere")[0], vertex_labels(PARCELS), count, seed=0)
    term_maps = association_z(maps, weights, MIN_WEIGHT, 3.4)
    result = spin_test(auditory[spun - 1], term_maps[:, spun - 1], spins)
    result = result.set_axis(literature.terms).sort_values("cosine", ascending=False)
    print(f"A map of the auditory cortex, {count} spins:\n{result.head(3)}")
    profile = literature.terms[roi_profiles(maps, weights)[:, auditory.argmax()].argmax()]
    print(f"Top topic of its peak parcel: {profile}")
    return 0 if agrees and "auditory" in result.index[0] and "auditory" in profile else 1


if __name__ == "__main__":
    sys.exit(main())
