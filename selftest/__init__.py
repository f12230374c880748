"""`berth selftest`: checks of the guards around a sandbox. See docs/selftest.md."""
