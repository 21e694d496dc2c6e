import nibabel as nib
import numpy as np
import pytest
from nimare.utils import get_template
from scipy import sparse

from neuroworld.interpretation.neurosynth import Literature
from neuroworld.interpretation.term_maps import association_z, roi_profiles, study_maps
from tests.interpretation.peers import nimare_profile, nimare_studies, nimare_z

STUDIES = 40
CENTRES_MM = np.array([[-50, -20, 8], [50, -20, 8], [0, -90, 0]])


@pytest.fixture(scope="module")
def atlas():
    """Three cubes, stored right to left as FSL's atlases are."""
    mask = get_template("mni152_2mm", mask="brain")
    labels = np.zeros(mask.shape, np.int16)
    for parcel, centre in enumerate(CENTRES_MM, 1):
        i, j, k = nib.affines.apply_affine(np.linalg.inv(mask.affine), centre).astype(int)
        labels[i - 5 : i + 5, j - 5 : j + 5, k - 5 : k + 5] = parcel
    return nib.Nifti1Image(labels, mask.affine).as_reoriented([[0, -1], [1, 1], [2, 1]])


@pytest.fixture(scope="module")
def literature():
    """Studies of `left` report the left cube; one peak lies far outside the brain."""
    random = np.random.default_rng(0)
    left = np.arange(STUDIES) < 15
    places = np.where(left[:, None], 0, random.integers(1, 3, (STUDIES, 4))).ravel()
    peaks = CENTRES_MM[places] + random.normal(0, 5, (len(places), 3))
    peaks[-1] = 400
    weights = np.c_[left, random.random(STUDIES) < 0.4] * random.uniform(0.1, 1, (STUDIES, 2))
    owners = np.repeat(np.arange(STUDIES), 4)
    return Literature(peaks, owners, sparse.csc_array(weights), ("left", "other"))


def test_maps_and_profiles_equal_nimares(literature, atlas):
    maps, weights = study_maps(literature, atlas, 3), literature.weights.toarray()
    studies = nimare_studies(literature)
    for term, min_z in ((0, 3.4), (1, -np.inf)):
        expected = nimare_z(studies, literature.terms[term], atlas, 0.3, min_z)
        assert np.abs(expected).max() > 0.1
        ours = association_z(maps, weights, 0.3, min_z)[term]
        np.testing.assert_allclose(ours, expected, atol=1e-5)
    expected = nimare_profile(studies, atlas, 1)[list(literature.terms)]
    np.testing.assert_allclose(roi_profiles(maps, weights)[:, 0], expected, atol=1e-5)


def test_a_mirrored_atlas_keeps_left_on_the_left_and_an_empty_parcel_is_missing(literature, atlas):
    weights = np.c_[literature.weights.toarray()[:, 0], np.zeros(STUDIES)]
    left, unused = association_z(study_maps(literature, atlas, 4), weights, 0.001, 3.4)
    assert left[0] > 1
    np.testing.assert_array_equal(left[1:], [0, 0, np.nan])
    np.testing.assert_array_equal(unused, [0, 0, 0, np.nan])
