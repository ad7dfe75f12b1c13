"""Follows captions and views through a video, frame by frame."""
