"""Training and scoring of style models: the default network, and the paper's descriptor."""
