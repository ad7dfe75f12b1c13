"""Board profiles, systemd units and first-boot files."""
