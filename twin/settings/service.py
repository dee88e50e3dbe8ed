"""Settings of the packets, the reward and the limits."""

from pydantic import Field

from startwin_core.schema import Schema


class ServiceSettings(Schema):
    arrival_rate: float = Field(2.0, ge=0.001, le=1e6)
    """Mean packets a frame for each user. The default is per second, and follows the frame's length."""
    packet_bits: float = Field(1.2e5, ge=1)
    """Packet size, L_0."""
    min_rate_mbps: float = Field(1.0, gt=0)
    """The rate at which a user counts as served, R_min."""
    min_secrecy_mbps: float = Field(0.1, gt=0)
    """The secrecy rate below which a user is in outage, R_th."""
    deadline_s: float = Field(3.0, ge=0)
    """How long a packet may wait, rounded down to whole frames; 0 is for ever. The default is at least one frame."""
    secure_only: bool = True
    """Whether queues drain only at the secrecy rate, so that nothing leaks."""


class RewardSettings(Schema):
    delivery: float = Field(5.0, ge=0)
    """Reward for the users' mean of packets sent in secret, as a share of a frame's mean arrivals."""
    secrecy: float = Field(0.0, ge=0)
    """Reward for each Mbit/s of mean secrecy capacity, whether or not it carries data."""
    delay: float = Field(0.0, ge=0)
    """Penalty for each frame of mean delay. The default is per second, and follows the frame's length."""
    service: float = Field(0.0, ge=0)
    """Reward for the share of users served."""
    energy: float = Field(0.001, ge=0)
    """Penalty for each joule of a frame, which bears its share of the slot's. The default is per watt."""
    outage: float = Field(0.0, ge=0)
    """Penalty for the share of users in secrecy outage."""


class LimitSettings(Schema):
    delay_slots: float = Field(12.0, gt=0)
    """Limit on the mean delay in frames, D_max. It also enters the SSR. The default is 12 s, whatever their length."""
    sop: float = Field(0.76, gt=0, le=1)
    """Limit on the secrecy outage probability."""
    energy_j: float = Field(5100.0, gt=0)
    """Energy budget for 30 slots of 1 s, E_max. It scales with the episode's duration."""
    leaked_share: float = Field(1.0, gt=0, le=1)
    """Limit on the share of the packets that leak."""
