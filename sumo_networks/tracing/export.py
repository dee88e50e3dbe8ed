"""A site as a scene of Sionna RT: Mitsuba's XML, and a mesh each for the buildings and the ground."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import shapely
from numpy.typing import NDArray

from sumo_networks.buildings import Buildings
from sumo_networks.site import MARGIN_M, Site

SCENE_FILE = "scene.xml"
MATERIAL, THICKNESS_M = "concrete", 0.1
"""ITU-R P.2040's, at Sionna's default thickness."""


def write_scene(site: Site, folder: Path) -> Path:
    """In the site's frame: x runs east, y north and z up. Returns the file to load."""
    (folder / "meshes").mkdir(parents=True)
    scene = ElementTree.Element("scene", version="2.1.0")
    material = ElementTree.SubElement(scene, "bsdf", type="itu-radio-material", id=MATERIAL)
    ElementTree.SubElement(material, "string", name="type", value=MATERIAL)
    ElementTree.SubElement(material, "float", name="thickness", value=str(THICKNESS_M))
    ground = shapely.box(-MARGIN_M, -MARGIN_M, *[site.info.size_m + MARGIN_M] * 2)
    for name, solids in {"ground": [_level(ground, 0.0)], "buildings": solids_of(site.buildings)}.items():
        if solids:
            _write_ply(folder / f"meshes/{name}.ply", solids)
            shape = ElementTree.SubElement(scene, "shape", type="ply", id=f"mesh-{name}")
            ElementTree.SubElement(shape, "string", name="filename", value=f"meshes/{name}.ply")
            ElementTree.SubElement(shape, "boolean", name="face_normals", value="true")
            ElementTree.SubElement(shape, "ref", name="bsdf", id=MATERIAL)
    if site.info.attribution:
        (folder / "ATTRIBUTION.txt").write_text(site.info.attribution + "\n", encoding="utf-8")
    ElementTree.indent(scene)
    ElementTree.ElementTree(scene).write(folder / SCENE_FILE, encoding="utf-8")
    return folder / SCENE_FILE


def solids_of(buildings: Buildings) -> list[NDArray[np.float64]]:
    """Each solid's triangles as [triangles, 3 corners, 3], anticlockwise from outside.

    Touching prisms of one height become one solid, or the seam between their roofs would diffract.
    """
    spans, group = np.unique(np.column_stack([buildings.base_m, buildings.top_m]), axis=0, return_inverse=True)
    return [
        _prism(outline, base_m, top_m)
        for index, (base_m, top_m) in enumerate(spans)
        for outline in shapely.get_parts(shapely.union_all(buildings.footprints[group == index]).simplify(1e-3))
        if outline.area > 0
    ]


def _prism(outline: shapely.Polygon, base_m: float, top_m: float) -> NDArray[np.float64]:
    """One that stands on the ground has no floor."""
    faces = [_level(outline, top_m), *[_level(outline, base_m)[:, ::-1]] * bool(base_m > 0)]
    for ring in shapely.get_rings(shapely.orient_polygons(outline)):
        low, high = (shapely.get_coordinates(shapely.force_3d(ring, z), include_z=True) for z in (base_m, top_m))
        faces += [np.stack([low[:-1], low[1:], high[1:]], axis=1), np.stack([low[:-1], high[1:], high[:-1]], axis=1)]
    return np.concatenate(faces)


def _level(outline: shapely.Polygon, height_m: float) -> NDArray[np.float64]:
    """Triangles that face up."""
    triangles = shapely.orient_polygons(shapely.get_parts(shapely.constrained_delaunay_triangles(outline)))
    return shapely.get_coordinates(shapely.force_3d(triangles, height_m), include_z=True).reshape(-1, 4, 3)[:, :3]


def _write_ply(path: Path, solids: list[NDArray[np.float64]]) -> None:
    """A solid's triangles share their corners, since Sionna takes an edge with one triangle for a screen's."""
    owner = np.repeat(np.arange(len(solids)), [3 * len(solid) for solid in solids])
    corners, index = np.unique(
        np.column_stack([owner, np.concatenate(solids).reshape(-1, 3)]), axis=0, return_inverse=True
    )
    faces = np.empty(len(index) // 3, [("count", "u1"), ("corners", "<i4", 3)])
    faces["count"], faces["corners"] = 3, index.reshape(-1, 3)
    header = (
        f"ply\nformat binary_little_endian 1.0\nelement vertex {len(corners)}\n"
        "property float x\nproperty float y\nproperty float z\n"
        f"element face {len(faces)}\nproperty list uchar int vertex_indices\nend_header\n"
    )
    path.write_bytes(header.encode() + corners[:, 1:].astype("<f4").tobytes() + faces.tobytes())
