"""The world, slot by slot: live SUMO, recorded traces, building blockage and drawing in sumo-gui."""
