"""Settings of the learners, and of the optimiser behind `lyapunov` and `--refine`."""

from pydantic import Field

from startwin_core.schema import Schema

RECORDED_EPISODES, DELIVERY_EPISODES, LIVE_EPISODES = 1920, 3840, 120
FRAME_EPISODES, LIVE_FRAME_EPISODES = 768, 48


class LearnerSettings(Schema):
    episodes: int | None = Field(None, ge=1, le=10_000_000)
    """The interaction budget. By default 1,920, or 3,840 with `delivery`; 120 if live. With frames, 768; 48 if live."""
    updates: int = Field(3600, ge=1, le=100_000_000)
    """Gradient updates. By default 3,600 (HC-SAC: 2,400), or 6,000 with `delivery`. With frames, 900 or 1,500."""
    warm_up_slots: int = Field(0, ge=0)
    """Slots played before the first update."""
    frames: int = Field(5, ge=2, le=10_000)
    """The most frames of each slot that training plays. New places teach more than further frames at one."""
    side_by_side: int = Field(32, ge=1, le=4096)
    """Recorded episodes stepped together. Live training steps one."""
    batch_size: int = Field(128, ge=2, le=65_536)
    """Slots or frames in one update. With frames, the default is half of this."""
    replay_slots: int = Field(20_000, ge=100, le=100_000_000)
    """Size of the replay buffer, which also stays under 0.6 GB."""
    width: int = Field(64, ge=8, le=1024)
    """Width of the networks. HC-SAC's high-level actor and critics are half as wide."""
    delivery: bool = True
    """Whether the networks are those for secure delivery. By default they are wherever it is rewarded."""
    precoding: bool = True
    """Whether the networks choose an array's loads and noise. By default they do if the training has an array."""
    margins: bool = True
    """Whether the networks choose the rates' margins. By default they do under chosen rates."""
    learning_rate: float = Field(5e-3, gt=0, le=1)
    """Adam's peak rate; it falls along a cosine."""
    discount: float = Field(0.97, ge=0, lt=1)
    """Discount factor for each slot, zeta. The default is per second, and follows the slot's length."""
    target_rate: float = Field(0.05, gt=0, le=1)
    """Soft update coefficient of the target networks, rho."""
    high_entropy: float = Field(-1.5, le=0.6)
    """Target entropy of each high-level output."""
    low_entropy: float = Field(-3.0, le=0.6)
    """Target entropy of each low-level output."""
    exploration: float = Field(0.3, ge=0, le=2)
    """Standard deviation of DDPG's action noise."""
    max_multiplier: float = Field(20.0, ge=0)
    """Bound on each constraint multiplier. 0 switches the limits off."""
    traffic_episodes: int = Field(256, ge=1, le=100_000)
    """Recorded episodes that training cycles through, drawing fresh seats and fading each time."""
    validation_episodes: int = Field(384, ge=1, le=100_000)
    """Episodes in a validation. They share a third as many recordings. With frames, the default is an eighth."""
    validations: int = Field(10, ge=1, le=10_000)
    """Validations in a training, evenly spaced. With frames, the default is 2."""

    def episode_budget(self, lockstep: bool, frames: int) -> int:
        if frames > 1:
            return self.episodes or (LIVE_FRAME_EPISODES if lockstep else FRAME_EPISODES)
        return self.episodes or (
            LIVE_EPISODES if lockstep else DELIVERY_EPISODES if self.delivery else RECORDED_EPISODES
        )


class OptimiserSettings(Schema):
    steps: int = Field(150, ge=1, le=100_000)
    """Gradient steps in each of `lyapunov`'s decisions. With frames, the default is 15."""
    step_size: float = Field(0.25, gt=0, le=3)
    """Adam's rate in those steps, and in those of `--refine`."""
    drift_weight: float = Field(0.25, ge=0)
    """`lyapunov`'s drift term: the further slots that a backlog should last, for each slot of delay that it holds."""
    starts: int = Field(5, ge=1, le=32)
    """The least number of starts refined side by side. By default 2 with frames, and 1 unless delivery pays."""
    later_chance: float = Field(0.85, ge=0, le=1)
    """Under a deadline: the chance assumed that a packet with plenty of time left is delivered later, if not now."""
    max_price: float = Field(20.0, ge=0)
    """Bound on each virtual queue, in the units of the multipliers. 0 switches the limits off."""
    calibration_episodes: int = Field(256, ge=1, le=100_000)
    """Validation episodes that the virtual queues run over."""
