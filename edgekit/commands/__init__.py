"""Find captions, style codes and line art in video and pictures; store, search and sync them."""
