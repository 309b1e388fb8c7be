"""The loop that carries input through pipelines to sinks, and saves their state."""
