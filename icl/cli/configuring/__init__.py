"""From overrides and YAML to specs, and Hydra's launchers. Only this folder composes."""
