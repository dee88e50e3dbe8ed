"""From rates to results: queues, the reward and the metrics."""
