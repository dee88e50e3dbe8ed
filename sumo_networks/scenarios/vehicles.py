"""Which of SUMO's vehicles can take a seat."""

from typing import Any

BUILT_IN_CLASSES = {
    "DEFAULT_VEHTYPE": "passenger",
    "DEFAULT_TAXITYPE": "taxi",
    "DEFAULT_BIKETYPE": "bicycle",
    "DEFAULT_RAILTYPE": "rail",
    "DEFAULT_PEDTYPE": "pedestrian",
    "DEFAULT_CONTAINERTYPE": "container",
}
"""The vehicle types that every simulation has."""
_NOT_CARS = (
    *("rail", "subway", "tram", "cable_car", "ship", "aircraft", "drone", "container"),
    *("bicycle", "scooter", "pedestrian", "wheelchair"),
)


def is_car(vehicle_class: str) -> bool:
    """Whether a SUMO vehicle class is a motor vehicle of the road. Buses, lorries and motorcycles are."""
    return not vehicle_class.startswith(_NOT_CARS)


def is_parked(api: Any, name: str) -> bool:
    """Whether a vehicle of a running simulation stands off the road, where SUMO gives it no lane."""
    return not api.vehicle.getLaneID(name)
