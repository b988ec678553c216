"""From a composed config to the checked commands that the runner walks."""
