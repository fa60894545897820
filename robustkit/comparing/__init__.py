"""`compare`: several models, or one model and several defenses, by attacks and by probes."""
