"""Studies: many schemes, seeds and sweep points from one TOML file."""

from startwin.users_code.packages import use_our_agents

use_our_agents()  # A worker's process begins by importing this package.
