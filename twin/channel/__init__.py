"""From places to channels: laws, shadowing, fading, and what is known of them."""
