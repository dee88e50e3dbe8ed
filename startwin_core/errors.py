"""The errors that users see as a message, without a traceback."""


class StartwinError(Exception):
    """A failure whose message names its cause and, where there is one, the remedy."""


class InputError(StartwinError, ValueError):
    """Something that the user gave cannot be used."""


class SumoError(StartwinError):
    """SUMO or one of its tools failed; the message carries SUMO's own words."""
