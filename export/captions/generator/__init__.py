"""Makes labelled training frames: scenery, then overlays, then what broadcasting does to both.

Lengths are in pixels of the detector's working size, about 640×360.
"""
