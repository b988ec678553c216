"""From YAML files and overrides to one frozen config, and the schema of its keys."""
