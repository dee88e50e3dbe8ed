"""SAC, PPO and DDPG, and HC-SAC as the paper prints it."""
