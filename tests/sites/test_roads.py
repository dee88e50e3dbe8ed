"""Which roads a site keeps, and where its area lies on them."""


from sumo_networks.programs import run_program
from tests.towns import Town, build


def corner_net(folder, far_z=0):
    """Two streets of 490 m, which meet in the north-east, at 490,490."""
    nodes = f'<node id="j" x="490" y="490"/><node id="w" x="0" y="490" z="{far_z}"/><node id="s" x="490" y="0"/>'
    edges = "".join(f'<edge id="{a}{b}" from="{a}" to="{b}"/>' for a, b in ("wj", "jw", "sj", "js"))
    (folder / "n.xml").write_text(f"<nodes>{nodes}</nodes>")
    (folder / "e.xml").write_text(f"<edges>{edges}</edges>")
    run_program("netconvert", "-n", "n.xml", "-e", "e.xml", "-o", "corner.net.xml", cwd=folder)
    return folder / "corner.net.xml"


def test_the_account_says_how_much_elevation_was_dropped(tmp_path):
    hilly = Town().text().split("\n")
    for line, elevation in ((1, "120"), (2, "180 m")):
        hilly[line] = hilly[line].replace("/>", f'><tag k="ele" v="{elevation}"/></node>')
    (tmp_path / "hill.osm").write_text("\n".join(hilly))
    for source in (corner_net(tmp_path, far_z=-60), tmp_path / "hill.osm"):
        assert "60 m of elevation" in build(source, tmp_path / source.suffix[1:]).info.findings.notes[0]
    assert "elevation" not in str(build(corner_net(tmp_path), tmp_path / "flat").info.findings.notes)
