"""Sites: roads, buildings and demand, from the built-in intersection, OpenStreetMap or a SUMO scenario."""
