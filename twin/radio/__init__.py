"""From channels and an action to rates: the surface, access and secrecy."""
