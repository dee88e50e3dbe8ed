"""Use a log's channels in NumPy, and save them for MATLAB.

startwin eval beams --episodes 10 --log slots.npz
python examples/export_channels.py slots.npz slots.mat
"""

import sys
from pathlib import Path

import numpy as np
from scipy.io import savemat

log = dict(np.load(sys.argv[1]))

# Eq. 24, for each episode, slot and car. In MATLAB, the axes keep this order.
own_side = np.where(log["reflect_side"][..., None], log["coeff_reflect"][:, :, None], log["coeff_transmit"][:, :, None])
log["h_total"] = log["h_direct"] + (log["h_air"].conj() * own_side * log["h_feeder"][:, :, None]).sum(axis=-1)
print(f"Median gain: {20 * np.log10(np.median(np.abs(log['h_total'][log['active']]))):.1f} dB")

with Path(sys.argv[2]).open("xb") as file:
    savemat(file, log)
