"""Find out why a repository does not work on this host. `runner` runs each of `toolchains`."""
