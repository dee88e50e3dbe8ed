"""Where the surface can be: the airspace, the UAV's flight and the roofs."""
