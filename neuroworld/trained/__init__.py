"""Use a trained model: new movies, new people, what-if questions and streaming."""
