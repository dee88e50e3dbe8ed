"""A small town, traced by the real Sionna RT, and the law that reads it."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import shapely
import torch

import startwin
from agents.classical.fixed import Beams
from startwin.config.compose import ConfigRequest
from startwin.playing.tracing import trace_site
from startwin.runs.folder import Run
from startwin.studies.plan import plan
from startwin.studies.schema import Study
from startwin_core.errors import StartwinError
from sumo_networks.buildings import Buildings
from sumo_networks.site import load_site
from sumo_networks.tracing import solver
from sumo_networks.tracing.export import solids_of
from sumo_networks.tracing.gain_maps import MOST_DB, Account, GainMap, save_map, shapes_digest
from tests.towns import Town
from tests.twins import config_of
from twin.channel.propagation import free_space_loss_db
from twin.channel.standard_law import standard_law
from twin.channel.traced_law import links_needed
from twin.scene import Scene

TRACED = {"channel.law": "traced", "uav.altitude_m": 40}
BRIEF = ["--set=episode.slots=3", "--set=episode.warm_up_s=5", "--set=channel.law=traced", "--set=uav.altitude_m=40"]
SKETCH = ["--spacing=60", "--rays=200"]


@pytest.fixture(scope="module")
def untraced(tmp_path_factory):
    """A crossing of 120 m with a block on each corner. One reaches the UAV."""
    town = Town()
    for x, y, height in ((32, 32, 20), (-32, 32, 25), (32, -32, 45), (-32, -32, 15)):
        town.block(x, y, 22, {"building": "yes", "height": str(height)})
    return town.build(tmp_path_factory.mktemp("town"), size=120, bs="10m,54m", cars=24).folder


@pytest.fixture(scope="module")
def traced(untraced, tmp_path_factory):
    folder = shutil.copytree(untraced, tmp_path_factory.mktemp("traced") / "site")
    trace_site(config_of(TRACED | {"site": str(folder)}), spacing_m=15, rays=20_000)
    return folder


def test_the_law_agrees_with_sionnas_path_solver_on_the_exported_scene(traced, cli):
    """That solver finds each path to a point, where the trace counted rays in cells."""
    rt, site, settings = solver.import_sionna(), load_site(traced), config_of(TRACED).twin
    scene = rt.load_scene(cli("site", "export", traced, "--out=scene").out.strip())
    scene.frequency = 5.9e9
    scene.tx_array = rt.PlanarArray(num_rows=1, num_cols=1, pattern="iso", polarization="V")
    scene.rx_array = rt.PlanarArray(num_rows=1, num_cols=1, pattern="iso", polarization="VH")
    uav_m = [21.0, 97.0, 40.0]
    cars_m = [place for along in np.arange(7.3, 120, 15).tolist() for place in ([along, 61.4, 1.5], [58.6, along, 1.5])]
    for index, place in enumerate([[*site.info.bs_xy_m, 10.0], uav_m]):
        scene.add(rt.Transmitter(f"source{index}", position=place))
    for index, place in enumerate(cars_m):
        scene.add(rt.Receiver(f"car{index}", position=place))
    found = rt.PathSolver()(scene, max_depth=5, refraction=False, diffraction=True, samples_per_src=20_000)
    powers = sum(part.numpy() ** 2 for part in found.a).sum(axis=(1, 3))
    straight = (found.valid.numpy() & (found.interactions.numpy() == 0).all(axis=0)).any(axis=-1).T.ravel()
    expected_db = -10 * np.log10(powers.sum(axis=-1).T.ravel())

    def of_cars(law):
        paths = Scene(site, settings, channel_law=law).paths(torch.tensor([[uav_m]]), torch.tensor([cars_m]))
        return (np.delete(part[0].numpy(), len(cars_m)) for part in (paths.propagation.loss_db, paths.rays.blocked))

    (ours_db, blocked), (standard_db, _) = of_cars(None), of_cars(standard_law)
    assert (blocked == ~straight).all()
    assert 8 < blocked.sum() < 24
    assert np.abs(ours_db - expected_db)[~blocked].max() < 2
    ours, standard = (np.median(np.abs(each - expected_db)[blocked]) for each in (ours_db, standard_db))
    assert ours < min(4.5, standard - 1)


def test_losses_are_interpolated_and_give_the_rician_factor(untraced, tmp_path):
    """Maps that are linear in each coordinate are read back exactly."""
    site, settings = load_site(shutil.copytree(untraced, tmp_path / "site")), config_of(TRACED).twin
    row, column = np.divmod(np.arange(3600), 60)
    source = np.arange(4)
    tables = [
        row[:, None, None],
        column[:, None, None],
        (row + 2 * column)[:, None, None] + 20 * source[:, None] + 5 * source,
    ]
    account = Account(shapes=shapes_digest(site), sionna="none", spacing_m=40, rays=1, unreached=0)
    for link, steps in zip(links_needed(site, settings, [0, 0, 40]), tables, strict=True):
        save_map(site, link, GainMap(steps.astype(np.uint8), np.arange(3600, dtype=np.int32).reshape(60, 60), account))
    paths = Scene(site, settings).paths(torch.tensor([[[50.0, 70, 40]]]), torch.tensor([[[60.0, 8, 1.5]]]))
    steps = torch.tensor([3.5, 24.5, 3.5 + 2 * 29.5 + 20 * 70 / 40 + 5 * 50 / 40])
    scattered, clear = 10 ** (-(MOST_DB - (255 - steps) / 4) / 10), ~paths.rays.blocked[0]
    assert clear.tolist() == [False, True, True]
    free_db = free_space_loss_db(paths.rays.distance_m[0], 5.9)
    assert paths.propagation.loss_db[0] == pytest.approx(free_db - 10 * (clear + scattered).log10(), abs=1e-3)
    assert paths.propagation.rician[0] == pytest.approx(clear / scattered, rel=1e-4)


def test_a_place_of_the_grid_inside_a_tower_does_not_darken_those_beside_it(traced):
    scene = Scene(load_site(traced), config_of(TRACED).twin)
    paths = scene.paths(torch.tensor([[[67.0, 30, 40], [53.0, 30, 40]]]), torch.tensor([[[60.0, 90, 1.5]]]))
    beside, away = paths.by_place(paths.propagation.rician).air.flatten().log10() * 10
    assert abs(beside - away) < 6


def test_what_is_not_covered_is_refused_with_the_command_that_covers_it(untraced, cli):
    shutil.copytree(untraced, "my site")
    play = ["eval", "beams", "--site=my site", "--episodes=1", "--traffic=recorded", *BRIEF]
    for changes in ([], ["--set=radio.bs_height_m=25"], ["--set=radio.carrier_ghz=28", "--set=surface.mount=building"]):
        asked = [each for each in play if "altitude" not in each or len(changes) < 2] + changes
        command = cli(*asked, status=2).err.partition("Run: startwin ")[2]
        assert "no ray reached" in cli(*shlex.split(command), *SKETCH).out
        cli(*asked)
    assert len(cli("site", "info", "my site", "--json").json["traced"]) == 8
    assert "Delete it" in cli("site", "trace", "my site", "--set=uav.altitude_m=40", "--rays=300", status=2).err
    assert "1 to 100" in cli("site", "trace", "my site", "--set=radio.carrier_ghz=0.7", status=2).err
    assert "wall_loss = false" in cli(*play, "--set=channel.wall_loss=true", status=2).err
    (path,) = Path("my site/gains").glob("air*grid*")
    path.write_bytes(path.read_bytes()[:-9] + b"123456789")
    assert "is damaged" in cli(*play, status=2).err


def test_a_stopped_trace_goes_on_from_its_last_row(untraced, cli, monkeypatch):
    shutil.copytree(untraced, "site")
    sources, gains = [], solver.Solver.gains

    def counted(self, source_xyz_m, *arguments):
        sources.append(source_xyz_m.tolist())
        if len(sources) == 7:
            raise KeyboardInterrupt
        return gains(self, source_xyz_m, *arguments)

    monkeypatch.setattr(solver.Solver, "gains", counted)
    cli("site", "trace", "site", *SKETCH, status=130)
    cli("site", "trace", "site", *SKETCH)
    assert [place[:2] for place in sources[7:]] == [[x, y] for y in (60, 120) for x in (0, 60, 120)]
    assert [path.suffix for path in Path("site/gains").glob("[!.]*")] == [".safetensors"] * 3


def test_runs_keep_their_trace_and_studies_notice_another(traced, cli, tmp_path):
    cli("site", "trace", "intersection", "--spacing=500", "--rays=100")
    for site in ("intersection", traced):
        altitude = ["uav.altitude_m=40"] * (site == traced)
        config = ConfigRequest(site=str(site), sets=["channel.law=traced", *altitude]).resolve()
        kept = Run.create(tmp_path / f"run{len(altitude)}", config, "recorded", "cpu").scenario
        assert Path(kept.site).is_relative_to(tmp_path)
        assert Scene(load_site(kept.site), kept.twin).law_checksums == Scene(load_site(site), kept.twin).law_checksums

    def names(**settings):
        study = Study(schemes=("beams",), seeds=(0,), sites=(kept.site,), set=settings)
        return plan(study, tmp_path / "study.toml", False)[0][0].result

    before = names(**TRACED), names()
    next(Path(kept.site).glob("gains/air*")).unlink()
    with pytest.raises(StartwinError, match="site trace"):
        names(**TRACED)
    cli("site", "trace", kept.site, "--set=uav.altitude_m=40", "--spacing=120", "--rays=20000")
    assert [old == new for old, new in zip(before, (names(**TRACED), names()), strict=True)] == [False, True]


def test_a_trace_plays_without_sionna_and_tracing_says_what_to_install(traced, monkeypatch):
    for name in ("sionna", "sionna.rt", "mitsuba", "drjit"):
        monkeypatch.setitem(sys.modules, name, None)
    settings = TRACED | {"episode": {"slots": 3, "warm_up_s": 5}, "radio.bs_antennas": 2, "surface.element": "cosine"}
    assert startwin.evaluate(Beams, 1, site=traced, settings=settings)["secrecy_mbps"] > 0
    with pytest.raises(StartwinError, match=r"pip install .*tracing"):
        solver.import_sionna()


@pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU needs no LLVM")
def test_a_missing_or_old_llvm_is_named(monkeypatch):
    code = "from sumo_networks.tracing.solver import import_sionna; import_sionna()"
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"DRJIT_LIBLLVM_PATH": "/gone"}, capture_output=True
    )
    assert b"No usable LLVM was found" in done.stderr.splitlines()[-1]
    monkeypatch.setattr("drjit.detail.llvm_version", lambda: (15, 0, 6))
    with pytest.raises(StartwinError, match=r"LLVM 15 is too old.*libllvm19"):
        solver.import_sionna()


def test_solids_face_outwards_and_keep_courtyards_and_the_space_under_a_deck():
    court, deck = shapely.box(0, 0, 30, 30) - shapely.box(10, 10, 20, 20), shapely.box(50, 0, 60, 8)
    buildings = Buildings.of([(court.reverse(), 0, 12), (shapely.box(30, 0, 40, 30), 0, 12), (deck, 5, 7)])
    volumes = [np.linalg.det(solid).sum() / 6 for solid in solids_of(buildings)]
    assert volumes == pytest.approx([1100 * 12, 80 * 2])
