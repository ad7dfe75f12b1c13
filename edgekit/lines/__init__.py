"""Line art: the HBOP descriptor of Ishii and Watanabe, and detectors that stand on it."""
