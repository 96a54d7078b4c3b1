"""The presets, installed as `tcnjax.configs`."""
