"""The bundled configuration groups, experiments and data."""
