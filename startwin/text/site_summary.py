"""What a site's build found, assumed and lost, for people and for programs."""

from typing import Any

from sumo_networks.site import PREVIEW_FILE, Site, SiteInfo
from sumo_networks.tracing.gain_maps import stored_accounts


def site_facts(site: Site) -> dict[str, Any]:
    info = site.info
    facts = info.model_dump(mode="json", exclude={"findings", "frame"}) | info.findings.model_dump(mode="json")
    traced = {name: account.model_dump(exclude={"shapes"}) for name, account in stored_accounts(site).items()}
    return facts | {
        "center_lat_lon": _center_lat_lon(info),
        "frame": info.frame.model_dump(mode="json"),
        "traced": traced,
    }


def _center_lat_lon(info: SiteInfo) -> list[float] | None:
    return info.frame.to_crs([info.size_m / 2] * 2)[::-1].round(6).tolist() if info.frame.projection else None


def site_summary(site: Site) -> str:
    info, found = site.info, site.info.findings
    center = _center_lat_lon(info)
    traffic = {
        "generated": f"generated, about {info.cars} cars",
        "scenario": "the scenario's own, from {:g} s to {:g} s".format(*info.period_s or (0, 0)),
        "fcd": "floating-car data",
    }
    lost = "; ".join(f"{count}: {reason}" for reason, count in found.lost_because.items())
    assumed = f"{found.heights_assumed} heights" + (
        f", typically {found.assumed_height_m:g} m" if found.assumed_height_m else ""
    )
    rows = [
        ("Site", info.name),
        ("Service area", f"{info.size_m:g} m square" + (" around {},{}".format(*center) if center else "")),
        ("Roads", f"{found.road_km:g} km in the area, keeping {'left' if info.left_hand else 'right'}"),
        ("Traffic", traffic[info.demand]),
        (
            "Buildings",
            f"{found.buildings} in the map, with {found.building_parts} parts; {found.buildings_in_area} in the area",
        ),
        ("Tallest", f"{found.tallest_m:g} m in the map; {found.tallest_in_area_m:g} m in the area"),
        ("Assumed", assumed),
        ("Lost", f"{found.buildings_lost} buildings" + f" ({lost})" * bool(lost)),
        ("Base station", "{:g}m,{:g}m".format(*info.bs_xy_m)),
        ("UAV start", "{:g}m,{:g}m".format(*info.uav_start_xy_m)),
        *(("Note", note) for note in found.notes),
        *(("Traced", line) for line in traces_summary(site).splitlines()),
        ("Credit", info.attribution),
        ("Preview", str(site.folder / PREVIEW_FILE) * (site.folder / PREVIEW_FILE).is_file()),
    ]
    return "\n".join(f"{label:<14}{text}" for label, text in rows if text)


def traces_summary(site: Site) -> str:
    return "\n".join(
        f"{name}: no ray reached {account.unreached:.1%} of it" for name, account in stored_accounts(site).items()
    )
