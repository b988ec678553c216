"""Neural-network experiments from one YAML file."""
