"""From a video with burnt-in subtitles to an SRT, WebVTT or ASS file."""
