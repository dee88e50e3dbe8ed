"""Settings of the learner."""

from pydantic import Field

from sumo_networks.schema import Schema


class LearnerSettings(Schema):
    updates: int = Field(9000, ge=1, le=100_000_000)
    """Gradient updates. Training ends with the episode in which they are reached."""
    side_by_side: int = Field(32, ge=1, le=4096)
    """Recorded episodes stepped together. Live training steps one."""
    updates_per_slot: int = Field(2, ge=1, le=100)
    """Updates after each slot."""
    batch_size: int = Field(128, ge=2, le=65_536)
    """Slots in one update."""
    replay_slots: int = Field(20_000, ge=100, le=100_000_000)
    """Size of the replay buffer, which also stays under 1 GB."""
    width: int = Field(64, ge=8, le=1024)
    """Width of the low-level actor. The high-level actor and the critics are half as wide."""
    learning_rate: float = Field(2e-3, gt=0, le=1)
    """Adam's peak rate; it falls along a cosine."""
    discount: float = Field(0.9, ge=0, lt=1)
    """Discount factor, zeta."""
    target_rate: float = Field(0.03, gt=0, le=1)
    """Soft update coefficient of the target critics, rho."""
    high_entropy: float = Field(-1.0, le=0.6)
    """Target entropy of each high-level output."""
    low_entropy: float = Field(-3.0, le=0.6)
    """Target entropy of each low-level output."""
    max_multiplier: float = Field(20.0, ge=0)
    """Bound on each constraint multiplier. 0 switches the limits off."""
    traffic_episodes: int = Field(256, ge=1, le=100_000)
    """Recorded episodes that training cycles through, drawing fresh seats and fading each time."""
    validation_episodes: int = Field(384, ge=1, le=100_000)
    """Episodes in a validation. They share a third as many recordings."""
    validations: int = Field(10, ge=1, le=10_000)
    """Validations in a training, evenly spaced."""
