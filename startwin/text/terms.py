"""The terms that pages use, spelled out."""

from collections.abc import Iterable

from startwin.text.tables import METRICS

_PERCENTILE = "This percentile of the time from a packet's arrival until it is sent or expires."
_MEANINGS = {
    "secure_delivery": "The share of packets that arrived by their deadline, and that no eavesdropper could decode.",
    "leaked_share": "The share of packets that an eavesdropper could decode.",
    "expired_share": "The share of packets that were not sent by their deadline.",
    "worst_user_delivery": "The secure delivery of the user who fared worst.",
    "secure_goodput_mbps": "The data that reached a user in secret.",
    "secrecy_mbps": "A user's rate less its strongest eavesdropper's, or zero, whether or not it has data to send.",
    "delay_slots": "The mean time that a packet waits in its queue, by Little's law.",
    "delay_ms": "The mean time that a packet waits in its queue, by Little's law.",
    "sop": "Secrecy outage probability: the share of users and slots whose secrecy capacity is below a threshold.",
    "ssr": "Successful service ratio: the share of users and slots that reach the service rate within the delay limit.",
    "energy_j": "What the UAV's flight, and any active surface, take in one episode.",
    "dropped_packets": "Those still queued for a car when it left the area.",
    "reward": "What controllers seek, as a mean over the slots. The settings under reward give its terms.",
    "final_backlog_packets": "Those still queued when the episode ends.",
    "fairness": "Jain's index of the users' mean rates: 1 if all are equal.",
    "secrecy_kbit_per_j": "All users' secrecy capacity, over the energy of flying and transmitting.",
    "surface_share": "The share of a user's signal power that arrives by way of the surface.",
    "speed_mps": "The mean speed of the users and the eavesdroppers.",
}
_GENERAL = {
    "BS": "The base station, which sends every user's packets.",
    "Surface, STAR-RIS": "A simultaneously transmitting and reflecting reconfigurable intelligent surface. It steers "
    "the BS's signal to cars on both of its sides.",
    "UAV": "The unmanned aerial vehicle, a drone, that carries the surface.",
    "Slot, frame, episode": "The cars and the UAV move once a slot, which may hold several radio frames. An episode "
    "is one flight, with traffic of its own.",
    "Validation, test": "A training keeps the policy that does best on the validation episodes, so their figures "
    "flatter it. Test episodes are others, which no training sees.",
    "±": "Half of a mean's 95% confidence interval.",
}
_CONTROLLERS = {
    "hcsac": "Hierarchical constrained soft actor-critic, a learner that uses the twin's model of a slot.",
    "hcsac-untrained": "HC-SAC before any training. It shows what training adds.",
    "lyapunov": "An optimiser that plans its flight and tunes the surface and the powers in every slot.",
    "lyapunov-no-surface": "The best split of the power without any surface. It shows what the surface adds.",
    "beams": "Equal powers, and the surface pointing equally at all users, without a planned flight.",
    "random-phase": "Equal powers, and random phases on the surface.",
    "no-surface": "Equal powers, and no surface.",
}


def glossary(metrics: Iterable[str], controllers: Iterable[str]) -> dict[str, str]:
    of_metrics = {METRICS[name].title: _MEANINGS.get(name, _PERCENTILE) for name in metrics}
    return of_metrics | _GENERAL | {name: _CONTROLLERS[name] for name in controllers if name in _CONTROLLERS}
