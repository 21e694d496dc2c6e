import nibabel as nib
import numpy as np
import pytest

import neuroworld
from neuroworld.errors import InputError
from neuroworld.fmri import geometry
from neuroworld.fmri.atlas import Atlas, Volume, read_atlas, read_mesh, schaefer_atlas
from neuroworld.fmri.parcels import parcel_table
from neuroworld.fmri.settings import AtlasSource
from tests.fmri.builders import cifti


def halves(vertices):
    """Ids 10 and 20 for the back and front of the left hemisphere, and 30 and 40 of the right."""
    return [10 + 20 * side + 10 * (v[:, 1] > -20) for side, v in enumerate(vertices)]


@pytest.mark.parametrize("size", [10242, 40962, 163842])
def test_every_fsaverage_is_placed_by_its_first_vertices(size):
    blank = Atlas("a", surface=np.ones(2 * 10242, int), mesh=(10242, 10242))
    sides = [np.resize(side, size) for side in halves(geometry.standard_surface(blank).vertices)]
    places = geometry.centroids_mm(Atlas("a", surface=np.concatenate(sides), mesh=(size, size)))
    assert list(places["x"] > 0) == [False, False, True, True]
    assert list(places["y"] > -20) == [False, True, False, True]


def test_a_dense_mesh_in_another_vertex_order_is_not_taken_for_fsaverage():
    labels = np.random.default_rng(0).integers(1, 180, 2 * 163842)
    assert geometry.standard_surface(Atlas("a", surface=labels, mesh=(163842, 163842))) is None


def test_one_hemisphere_lies_on_the_side_that_its_name_gives():
    labels = {"surface": np.ones(10242, int), "mesh": (10242,)}
    assert geometry.centroids_mm(Atlas("rh.mine.annot", **labels))["x"][1] > 20
    with pytest.raises(InputError, match="place in MNI space is not known"):
        geometry.centroids_mm(Atlas("mine.annot", **labels))


def test_a_surface_atlas_survives_the_trip_to_voxels_and_back(tmp_path):
    atlas = schaefer_atlas(100)
    geometry.label_image(atlas).to_filename(tmp_path / "traced.nii")
    traced = read_atlas([tmp_path / "traced.nii"])
    apart_mm = np.linalg.norm(geometry.centroids_mm(traced) - geometry.centroids_mm(atlas), axis=1)
    assert apart_mm.max() < 4
    back = np.concatenate(geometry.projected(traced.volume).labels)
    assert (back == atlas.surface)[back > 0].mean() > 0.9


def test_cifti_keeps_its_subcortex():
    below = np.zeros(geometry.MNI_GRID.shape, np.int32)
    below[50, 54, 40] = 99
    labels = np.concatenate(halves(read_mesh("midthickness")[0]))
    atlas = Atlas("a", Volume(below, geometry.MNI_GRID), labels, (32492, 32492))
    assert list(geometry.centroids_mm(atlas).loc[99]) == [10, -18, 8]
    assert set(np.unique(geometry.label_image(atlas).dataobj)) == {0, 10, 20, 30, 40, 99}


def test_a_mesh_of_ones_own_must_fit_the_atlas(tmp_path):
    files = [tmp_path / "lh.pial", tmp_path / "rh.pial"]
    for path in files:
        nib.freesurfer.write_geometry(path, np.eye(3), np.array([[0, 1, 2]]))
    fitting = Atlas("a", surface=np.arange(6), mesh=(3, 3))
    assert list(geometry.own_surface(fitting, files).labels[1]) == [3, 4, 5]
    with pytest.raises(InputError, match=r"3 \+ 3 vertices, but the atlas a has 4 \+ 2"):
        geometry.own_surface(Atlas("a", surface=np.arange(6), mesh=(4, 2)), files)


def test_arrays_may_hold_part_of_their_atlas_but_nothing_else(tmp_path):
    values = np.arange(8, dtype=np.int16).reshape(2, 2, 2)
    nib.Nifti1Image(values, np.eye(4)).to_filename(image := tmp_path / "mine.nii")
    source = AtlasSource(files=(image,), labels=tmp_path / "ids.tsv", labels_give_order=True)
    source.labels.write_text("id\n7\n2\n")
    assert list(parcel_table(source)["id"]) == [7, 2]
    source.labels.write_text("id\n0\n1\n")
    with pytest.raises(InputError, match="lists parcel 0, which the atlas"):
        parcel_table(source)


def test_cifti_files_with_no_voxel_sizes_open(tmp_path):
    brain = nib.cifti2.BrainModelAxis.from_surface([0, 1, 2], 3, "cortex_left")
    bold = cifti(tmp_path / "a.dtseries.nii", [[1, 3, 7], [2, 6, 9]], brain)
    atlas = cifti(tmp_path / "b.dscalar.nii", [[1, 1, 2]], brain)
    for path in (bold, atlas):
        with path.open("r+b") as file:
            file.seek(nib.Nifti2Header.template_dtype.fields["pixdim"][1])
            file.write(bytes(64))
    assert neuroworld.parcellate(bold, atlas).to_numpy().tolist() == [[2, 7], [4, 9]]
