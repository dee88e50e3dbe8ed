"""Controllers: HC-SAC, the fixed schemes and the pieces that they share."""

from pkgutil import extend_path

__path__ = extend_path(__path__, __name__)  # Once installed, this package must not hide a user's plain folder agents/.
