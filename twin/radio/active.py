"""An active surface's common gain, as in Zhang, Dai et al., "Active RIS vs. passive RIS"."""

from torch import Tensor

from twin.settings import TwinSettings


def power_gain(incident: Tensor, settings: TwinSettings) -> Tensor:
    """The largest that the amplifiers and their power allow.

    `incident` is what the panel would radiate at a gain of 1, its own noise included, over the noise's power.
    """
    surface = settings.surface
    budget = 10 ** ((surface.power_dbm - settings.radio.noise_dbm) / 10)
    return budget / incident.clamp(min=budget * 10 ** (-surface.gain_db / 10))


def nominal_gain(feeder_gain: Tensor, settings: TwinSettings) -> Tensor:
    """That of a lossless panel which gets all of P_max, with this mean power gain to each element."""
    return power_gain(settings.surface.elements * (feeder_gain * settings.radio.power_over_noise + 1), settings)
