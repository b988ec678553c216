"""Many ranks: the communicator and the ways of aggregating."""
