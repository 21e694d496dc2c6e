"""From movies, sound, transcripts and annotations to past-only features."""
