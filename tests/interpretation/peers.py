"""NiMARE's own answers, one term or one parcel at a time."""

import warnings

import nibabel as nib
import numpy as np
from nilearn.image import resample_to_img
from nimare.dataset import Dataset
from nimare.decode.discrete import ROIAssociationDecoder
from nimare.meta.cbma.mkda import MKDAChi2
from nimare.nimads import Studyset
from nimare.utils import get_template


def nimare_studies(literature):
    studies = {}
    for row, weights in enumerate(literature.weights.toarray()):
        x, y, z = literature.peaks_mm[literature.peak_study == row].T.tolist()
        contrast = {
            "coords": {"space": "MNI", "x": x, "y": y, "z": z},
            "labels": dict(zip(literature.terms, weights, strict=True)),
        }
        studies[f"{row:05}"] = {"contrasts": {"1": contrast}}
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return Studyset.from_dataset(Dataset(studies, target="mni152_2mm"))


def masked_labels(atlas):
    mask = get_template("mni152_2mm", mask="brain")
    labels = resample_to_img(atlas, mask, interpolation="nearest").get_fdata() * mask.get_fdata()
    return labels.astype(int), mask.affine


def nimare_z(studyset, term, atlas, min_weight, min_z=-np.inf):
    using = studyset.get_studies_by_label(term, label_threshold=min_weight)
    others = sorted(set(studyset.ids) - set(using))
    with np.errstate(invalid="ignore"):
        result = MKDAChi2().fit(studyset.slice(using), studyset.slice(others))
    z = result.get_map("z_desc-association").get_fdata().ravel()
    labels = masked_labels(atlas)[0].ravel()
    return np.bincount(labels, np.where(z > min_z, z, 0))[1:] / np.bincount(labels)[1:]


def nimare_profile(studyset, atlas, parcel):
    labels, affine = masked_labels(atlas)
    decoder = ROIAssociationDecoder(nib.Nifti1Image((labels == parcel).astype(np.int8), affine))
    decoder.fit(studyset)
    return decoder.transform()["r"]
