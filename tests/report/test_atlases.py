"""Any atlas is drawn where it lies, and its maps reopen with the table's values."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from neuroworld.artefacts.manifest import read_manifests, write_manifest
from neuroworld.artefacts.tsv import write_tsv
from neuroworld.fmri import geometry
from neuroworld.fmri.atlas import Atlas, read_atlas, schaefer_atlas
from neuroworld.report import cortex
from neuroworld.report.brain import Brain
from neuroworld.report.images import write_maps
from neuroworld.settings import Job

LEFT_FRONT, RIGHT_DEEP, ELSEWHERE = 7, 11175, 3  # ids need not run from 1
VALUES = pd.Series({RIGHT_DEEP: -0.25, LEFT_FRONT: 0.5})  # ELSEWHERE has none


def volume_file(folder, flipped=False):
    grid = geometry.MNI_GRID
    x, y, z = np.moveaxis(nib.affines.apply_affine(grid.affine, np.indices(grid.shape).T), -1, 0)
    ids = np.where((x < 0) & (y > 20), LEFT_FRONT, ELSEWHERE) * (abs(x) < 70) * (abs(z - 15) < 60)
    ids[np.hypot(np.hypot(x - 24, y), z) < 5] = RIGHT_DEEP
    image = nib.Nifti1Image(ids.T.astype(np.int16), grid.affine)
    (image.slicer[::-1] if flipped else image).to_filename(folder / "mine.nii")
    return [folder / "mine.nii"]


def gifti_files(folder):
    blank = Atlas("a", surface=np.ones(2 * 10242, int), mesh=(10242, 10242))
    front = geometry.standard_surface(blank).vertices[0][:, 1] > 20
    sides = {"lh": np.where(front, LEFT_FRONT, ELSEWHERE), "rh": np.full(10242, RIGHT_DEEP)}
    for side, ids in sides.items():
        labels = nib.gifti.GiftiDataArray(ids.astype(np.int32))
        nib.GiftiImage(darrays=[labels]).to_filename(folder / f"{side}.mine.label.gii")
    return [folder / f"{side}.mine.label.gii" for side in sides]


def cifti_file(folder):
    """With the right hemisphere first, which CIFTI allows."""
    axis, inside = nib.cifti2.BrainModelAxis, np.zeros((4, 4, 4), bool)
    inside[1, 2, 3] = True
    right, left = (axis.from_surface([5, 9], 32492, f"cortex_{s}") for s in ("right", "left"))
    brain = right + left + axis.from_mask(inside, "putamen_right", np.eye(4))
    ids = np.float32([[ELSEWHERE, 0, 0, LEFT_FRONT, RIGHT_DEEP]])
    nib.Cifti2Image(ids, (nib.cifti2.ScalarAxis(["a"]), brain)).to_filename(
        folder / "a.dscalar.nii"
    )
    return [folder / "a.dscalar.nii"]


def where(brain, colour):
    """By view: where across it the pixels that are most red (0) or blue (2) lie, from 0 to 1."""
    cortex.draw_views(figure := Figure(), cortex.paint_differences(VALUES), brain=brain)
    places = {}
    for axes in (axes for axes in figure.axes if axes.images):
        pixels = axes.images[0].get_array().astype(int)
        if len(columns := np.nonzero(pixels[..., colour] > pixels[..., 2 - colour] + 30)[1]):
            places[axes.get_title()] = columns.mean() / pixels.shape[1]
    return places


@pytest.mark.parametrize("flipped", [False, True])
def test_a_volume_is_drawn_on_the_cortex_and_its_subcortex_in_a_slice(tmp_path, flipped):
    brain = Brain(read_atlas(volume_file(tmp_path, flipped)), in_mni=True)
    red, blue = where(brain, 0), where(brain, 2)
    assert red["Left lateral"] < 0.3 and "Right lateral" not in red
    assert all(place < 0.5 for view, place in red.items() if view.startswith("z ="))
    assert list(blue.values()) == pytest.approx([0.5 + 24 / 148], abs=0.02)


def test_a_volume_of_no_named_space_gets_slices_alone(tmp_path):
    assert all(
        view.startswith("z =") for view in where(Brain(read_atlas(volume_file(tmp_path))), 0)
    )


def test_a_surface_atlas_is_drawn_on_its_mesh(tmp_path):
    brain = Brain(read_atlas(gifti_files(tmp_path)))
    assert where(brain, 0)["Left lateral"] < 0.3
    assert where(brain, 2).keys() == {"Right lateral", "Right medial"}


def test_an_unknown_mesh_is_asked_for_and_then_used(tmp_path):
    atlas = Atlas("a", surface=np.repeat([LEFT_FRONT, RIGHT_DEEP], 4), mesh=(4, 4))
    cortex.draw_views(figure := Figure(), cortex.paint_differences(VALUES), brain=Brain(atlas))
    assert "parcellation.mesh" in figure.texts[0].get_text()
    corners, faces = 50 * np.eye(4, 3), np.array([[0, 1, 2], [0, 3, 1], [1, 3, 2], [2, 3, 0]])
    for side in ("lh", "rh"):
        nib.freesurfer.write_geometry(tmp_path / side, corners, faces)
    brain = Brain(atlas, mesh=[tmp_path / "lh", tmp_path / "rh"])
    assert where(brain, 0).keys() == {"Left lateral", "Left medial"}


def test_what_passes_is_outlined_and_what_fails_is_faded(tmp_path):
    tests = pd.DataFrame({"q": [0.5, 0.01], "passed": [False, True]}, VALUES.index)
    plain = cortex.paint_differences(VALUES)
    marked, view = plain.marking(tests), Brain(read_atlas(volume_file(tmp_path))).slices[2]
    before, after = cortex.pixels(plain, view), cortex.pixels(marked, view)
    dark = after.max(axis=-1) < 40
    assert dark[view.ids == LEFT_FRONT].any() and not dark[view.ids == RIGHT_DEEP].any()
    assert (after[view.ids == RIGHT_DEEP] > before[view.ids == RIGHT_DEEP]).all()
    untested = plain.marking(tests.assign(q=np.nan, passed=False))
    assert (cortex.pixels(untested, view) == before).all()


def exported(folder, files, atlas="custom"):
    rows = pd.DataFrame({"parcel": VALUES.index, "value": VALUES.to_numpy(), "q": [0.5, 0.125]})
    rows = rows.assign(contrast="movie_share", model="arx", data="real")
    write_tsv(
        folder / "tests.tsv", pd.concat([rows.assign(split="a", value=9), rows.assign(split="b")])
    )
    write_tsv(folder / "parcels.tsv", pd.DataFrame({"atlas": [atlas]}))
    write_manifest(folder / "atlas.json", {f"own/{i}": file for i, file in enumerate(files)}, {})
    inputs = (folder / name for name in ("tests.tsv", "atlas.json", "parcels.tsv"))
    write_maps(*inputs, "b", manifest := folder / "maps/files.json", Job())
    return {name: nib.load(path) for name, path in read_manifests([manifest]).items()}


def test_a_volume_map_has_the_tables_values_at_the_atlas_places(tmp_path):
    maps = exported(tmp_path, volume_file(tmp_path, flipped=True))

    def at(name, *point_mm):
        voxel = nib.affines.apply_affine(np.linalg.inv(maps[name].affine), point_mm)
        return maps[name].get_fdata()[tuple(voxel.round().astype(int))]

    places_mm = [(-30, 40, 0), (24, 0, 0), (30, 40, 0), (80, 0, 0)]
    np.testing.assert_equal(
        [at("movie_share.nii.gz", *p) for p in places_mm], [0.5, -0.25, np.nan, 0]
    )
    np.testing.assert_equal(
        [at("movie_share_q.nii.gz", *p) for p in places_mm], [0.125, 0.5, np.nan, 1]
    )


def test_a_surface_map_is_a_pair_of_gifti_files(tmp_path):
    maps = exported(tmp_path, files := gifti_files(tmp_path))
    front = nib.load(files[0]).agg_data() == LEFT_FRONT
    np.testing.assert_equal(maps["movie_share.L.func.gii"].agg_data(), np.where(front, 0.5, np.nan))
    assert set(maps["movie_share.R.func.gii"].agg_data()) == {-0.25}
    assert maps["movie_share.R.func.gii"].meta["AnatomicalStructurePrimary"] == "CortexRight"


def test_a_cifti_map_holds_cortex_and_subcortex(tmp_path):
    image = exported(tmp_path, cifti_file(tmp_path))["movie_share.dscalar.nii"]
    brain = image.header.get_axis(1)
    np.testing.assert_equal(image.get_fdata()[0], [0.5, np.nan, -0.25])
    assert [name.rpartition("_")[2] for name in brain.name[:2]] == ["LEFT", "RIGHT"]
    assert (list(brain.vertex[:2]), list(brain.voxel[2])) == ([9, 5], [1, 2, 3])


def test_schaefer_arrays_get_a_cifti_map_with_no_download(tmp_path):
    image = exported(tmp_path, [], "schaefer100")["movie_share.dscalar.nii"]
    vertices = image.header.get_axis(1).vertex[image.get_fdata()[0] == 0.5]
    assert list(vertices) == list(np.flatnonzero(schaefer_atlas(100).surface == LEFT_FRONT))
